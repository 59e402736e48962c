module periodic

go 1.27
