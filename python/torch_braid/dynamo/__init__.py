"""Braid behind torch.compile and torch.export, whose graphs it converts to TorchScript."""
