"""A comparison of voxrepro's throughput and memory with SpeechBrain's, on the same workloads."""
