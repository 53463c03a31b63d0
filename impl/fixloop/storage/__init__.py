"""Results on disk: whole files, claimed folders, field tables, schemas, logs and digests."""
