// A River app with a job for each minute: `go run . setup|worker|producer`.
package main

import (
	"bufio"
	"context"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver/riverpgxv5"
	"github.com/riverqueue/river/rivermigrate"
)

type Report struct {
	Key string `json:"key"`
}

func (Report) Kind() string { return "report" }

type everyMinute struct{}

func (everyMinute) Next(t time.Time) time.Time { return t.Truncate(time.Minute).Add(time.Minute) }

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func main() {
	ctx := context.Background()
	driver := riverpgxv5.New(must(pgxpool.New(ctx, os.Getenv("DATABASE_URL"))))
	switch os.Args[1] {
	case "setup":
		must(must(rivermigrate.New(driver, nil)).Migrate(ctx, rivermigrate.DirectionUp, nil))
	case "worker":
		client := must(river.NewClient(driver, buildWorkerConfig()))
		if err := client.Start(ctx); err != nil {
			log.Fatal(err)
		}
		<-client.Stopped()
	case "producer":
		client := must(river.NewClient(driver, &river.Config{}))
		for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
			must(client.Insert(ctx, Report{Key: lines.Text()}, nil))
			fmt.Println("ok", lines.Text())
		}
	}
}

func buildWorkerConfig() *river.Config {
	runOnStart := os.Getenv("RUN_ON_START") != ""
	buildTick := func() (river.JobArgs, *river.InsertOpts) {
		// River calls this slightly before the due time.
		dueAt := time.Now().Add(time.Second).Truncate(time.Minute)
		// Without uniqueness, RunOnStart would repeat a tick that the last leader had inserted.
		options := &river.InsertOpts{UniqueOpts: river.UniqueOpts{ByArgs: runOnStart}}
		return Report{Key: fmt.Sprint("tick-", dueAt.Unix())}, options
	}
	workers := river.NewWorkers()
	river.AddWorker(workers, river.WorkFunc(func(_ context.Context, job *river.Job[Report]) error {
		return effect(job.Args.Key)
	}))
	return &river.Config{
		Queues:  map[string]river.QueueConfig{river.QueueDefault: {MaxWorkers: 1}},
		Workers: workers,
		PeriodicJobs: []*river.PeriodicJob{
			river.NewPeriodicJob(everyMinute{}, buildTick, &river.PeriodicJobOpts{RunOnStart: runOnStart}),
		},
	}
}
