SELECT count() AS spans FROM {starts:Identifier}
