module planter

go 1.27
