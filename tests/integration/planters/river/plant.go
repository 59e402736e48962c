package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver/riverpgxv5"
	"github.com/riverqueue/river/rivermigrate"
)

type Job struct {
	Lines []string
	Then  string
}

func (Job) Kind() string { return "job" }

type nextHour struct{ river.WorkerDefaults[Job] }

func (nextHour) NextRetry(*river.Job[Job]) time.Time { return time.Now().Add(time.Hour) }

var hanging = make(chan struct{})

func (nextHour) Work(_ context.Context, job *river.Job[Job]) error {
	switch job.Args.Then {
	case "fail":
		return errors.New("as planned")
	case "cancel":
		return river.JobCancel(errors.New("as planned"))
	case "hang":
		hanging <- struct{}{}
		select {}
	}
	return nil
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func main() {
	ctx := context.Background()
	pool := must(pgxpool.New(ctx, os.Getenv("DATABASE_URL")))
	driver := riverpgxv5.New(pool)
	for _, schema := range []string{"public", "shop"} {
		must(pool.Exec(ctx, "CREATE SCHEMA IF NOT EXISTS "+schema))
		must(must(rivermigrate.New(driver, &rivermigrate.Config{Schema: schema})).Migrate(ctx, rivermigrate.DirectionUp, nil))
		workers := river.NewWorkers()
		river.AddWorker(workers, nextHour{})
		client := must(river.NewClient(driver, &river.Config{
			Logger:  slog.New(slog.DiscardHandler),
			Queues:  map[string]river.QueueConfig{river.QueueDefault: {MaxWorkers: 5}},
			Schema:  schema,
			Workers: workers,
		}))
		plant := func(label, state, then string, options river.InsertOpts) {
			fmt.Println(schema+"-"+label, state)
			must(client.Insert(ctx, Job{Lines: []string{schema + "-" + label}, Then: then}, &options))
		}
		plant("available", "ready", "", river.InsertOpts{Queue: "other"})
		plant("scheduled", "delayed", "", river.InsertOpts{ScheduledAt: time.Now().Add(time.Hour)})
		plant("pending", "delayed", "", river.InsertOpts{Pending: true})
		plant("running", "running", "hang", river.InsertOpts{})
		plant("completed", "finished", "", river.InsertOpts{})
		plant("retryable", "delayed", "fail", river.InsertOpts{})
		plant("discarded", "dead", "fail", river.InsertOpts{MaxAttempts: 1})
		plant("cancelled", "dead", "cancel", river.InsertOpts{})
		settled, _ := client.Subscribe(river.EventKindJobCompleted, river.EventKindJobFailed, river.EventKindJobCancelled)
		must(0, client.Start(ctx))
		<-hanging
		for range 4 {
			<-settled
		}
	}
}
