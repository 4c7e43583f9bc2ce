"""Gradients in bounded memory: snapshots of a loop, and the schedule by which its steps run again."""
