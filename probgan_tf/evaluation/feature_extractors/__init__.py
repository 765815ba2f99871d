"""The pretrained networks whose features the image metrics compare."""
