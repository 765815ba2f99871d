"""The terms of the networks' objectives. `registry.build_loss_terms` selects those of a run."""
