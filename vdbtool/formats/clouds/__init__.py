"""What all point formats share: recognizing a file, and naming and typing its fields."""
