// Connects to DATABASE_URL through lib/pq, which refuses to start under several of libpq's variables.
package main

import (
	"database/sql"
	"log"
	"os"

	_ "github.com/lib/pq"
)

func main() {
	database, err := sql.Open("postgres", os.Getenv("DATABASE_URL"))
	if err == nil {
		err = database.Ping()
	}
	if err != nil {
		log.Fatal(err)
	}
}
