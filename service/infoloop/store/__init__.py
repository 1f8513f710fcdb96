"""The database: sessions, the journal of their steps, jobs and uploads, on SQLite or PostgreSQL."""
