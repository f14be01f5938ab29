"""What an agent may know beforehand: triples, and a pretrained sentence encoder."""
