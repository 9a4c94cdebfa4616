"""Training: the trainer that every recipe uses, with its optimizers, schedules, validation and checkpoints."""
