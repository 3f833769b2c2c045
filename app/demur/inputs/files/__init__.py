"""Files as people have them, to tables. Every command that takes DATA reads it here."""
