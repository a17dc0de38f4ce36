"""Lists of shapes, as gemmkit, people and other tools write them."""
