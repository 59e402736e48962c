// A River app with one kind of job: `go run . setup|worker|producer`.
package main

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"log"
	"os"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver/riverpgxv5"
	"github.com/riverqueue/river/rivermigrate"
)

type Handle struct {
	Key string `json:"key"`
}

func (Handle) Kind() string { return "handle" }

func main() {
	roles := map[string]func(context.Context, *riverpgxv5.Driver) error{
		"setup": migrate, "worker": work, "producer": produce,
	}
	if len(os.Args) != 2 || roles[os.Args[1]] == nil {
		log.Fatal("usage: go run . setup|worker|producer")
	}
	ctx := context.Background()
	pool, err := pgxpool.New(ctx, os.Getenv("DATABASE_URL"))
	if err == nil {
		err = roles[os.Args[1]](ctx, riverpgxv5.New(pool))
	}
	if err != nil {
		log.Fatal(err)
	}
}

func migrate(ctx context.Context, driver *riverpgxv5.Driver) error {
	migrator, err := rivermigrate.New(driver, nil)
	if err != nil {
		return err
	}
	_, err = migrator.Migrate(ctx, rivermigrate.DirectionUp, nil)
	return err
}

func work(ctx context.Context, driver *riverpgxv5.Driver) error {
	config := &river.Config{
		Queues:  map[string]river.QueueConfig{river.QueueDefault: {MaxWorkers: 1}},
		Workers: river.NewWorkers(),
	}
	river.AddWorker(config.Workers, river.WorkFunc(func(_ context.Context, job *river.Job[Handle]) error {
		return effect(job.Args.Key)
	}))
	client, err := river.NewClient(driver, config)
	if err != nil {
		return err
	}
	if err := client.Start(ctx); err != nil {
		return err
	}
	<-client.Stopped()
	return nil
}

// produce speaks queuequake's protocol: a line `KEY` or `KEY JSON` in, an answer out.
func produce(ctx context.Context, driver *riverpgxv5.Driver) error {
	client, err := river.NewClient(driver, &river.Config{})
	if err != nil {
		return err
	}
	lines := bufio.NewScanner(os.Stdin)
	for lines.Scan() {
		key, rest, _ := strings.Cut(lines.Text(), " ")
		var batch struct{ Delay float64 }
		if err := json.Unmarshal([]byte(cmp.Or(rest, "{}")), &batch); err != nil {
			return err
		}
		var options river.InsertOpts
		if batch.Delay > 0 {
			options.ScheduledAt = time.Now().Add(time.Duration(batch.Delay * float64(time.Second)))
		}
		if _, err := client.Insert(ctx, Handle{Key: key}, &options); err != nil {
			// Not `fail`: the database may have taken the job before the error.
			log.Print(err)
			fmt.Println("unknown", key)
		} else {
			fmt.Println("ok", key)
		}
	}
	return lines.Err()
}
