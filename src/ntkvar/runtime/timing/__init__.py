"""What `ntkvar estimate` needs to time any kind of experiment."""
