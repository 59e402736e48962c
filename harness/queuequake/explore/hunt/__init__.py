"""`queuequake hunt`: random fault schedules, and shrinking of a failing one."""
