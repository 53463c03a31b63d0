"""Results on disk: whole files, claimed folders, field tables, schemas and logs."""
