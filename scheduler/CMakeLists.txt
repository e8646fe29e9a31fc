shoal_room(scheduler USES net)
