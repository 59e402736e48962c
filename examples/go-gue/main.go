// Command parcels accepts parcels over HTTP, and buys a shipping label for each in a background job.
package main

import (
	"context"
	_ "embed"
	"errors"
	"log"
	"os"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/vgarvardt/gue/v5"
	"github.com/vgarvardt/gue/v5/adapter/pgxv5"
)

//go:embed schema.sql
var schema string

func main() {
	if err := runCommand(context.Background(), os.Args[len(os.Args)-1]); err != nil {
		log.Fatal(err)
	}
}

func runCommand(ctx context.Context, command string) error {
	pool, err := pgxpool.New(ctx, os.Getenv("DATABASE_URL"))
	if err != nil {
		return err
	}
	queue, err := gue.NewClient(pgxv5.NewConnPool(pool))
	if err != nil {
		return err
	}
	switch command {
	case "migrate":
		_, err = pool.Exec(ctx, schema)
		return err
	case "web":
		return serveHTTP(pool, queue)
	case "worker":
		return runWorker(ctx, queue)
	}
	return errors.New("usage: parcels migrate|web|worker")
}
