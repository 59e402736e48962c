module starter

go 1.27
