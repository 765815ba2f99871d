"""Tables: the type and encoding of each column, and the transform that combines them."""
