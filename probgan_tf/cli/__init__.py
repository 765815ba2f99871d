"""The command-line interface. A command imports TensorFlow only after its flags are validated."""
