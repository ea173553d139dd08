"""From files to people's rows. Cells are read as text and converted one by one."""
