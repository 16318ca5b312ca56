"""EncodedTable rows in memory, with their duplicates, their folds and their target encodings."""
