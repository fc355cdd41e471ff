"""What the parts agree on: tables, the batch format, subjects, migrations and views."""
