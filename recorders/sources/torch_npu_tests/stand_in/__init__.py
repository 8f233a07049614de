"""What a test file finds when it imports torch_npu. Installing it changes the process for good."""
