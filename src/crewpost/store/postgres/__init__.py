"""Teams on a PostgreSQL server, shared by many hosts."""
