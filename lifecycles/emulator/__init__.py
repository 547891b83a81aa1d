"""Android emulator runs, the pools that admit them, and the hosts that they run on, after Credimi."""
