"""What is asked of neural-tangents: the kind `peer_check`, and Figure 4's limits."""
