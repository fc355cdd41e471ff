"""What the parts agree on: tables, the batch format, migrations and views."""
