"""What the lab builds once: real programs, a guest image, apt repositories and container images."""
