"""What the doubles of kubelet and crictl share."""
