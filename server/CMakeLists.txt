shoal_room(server USES net ops)
