"""Read users' tables: their cells, dtypes and indices, and the treatments and classes in them."""
