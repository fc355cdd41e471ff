SELECT count() AS events FROM {events:Identifier}
