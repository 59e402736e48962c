module libpq

go 1.27
