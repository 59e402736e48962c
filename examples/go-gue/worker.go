package main

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"time"

	"github.com/vgarvardt/gue/v5"
)

var (
	carrierURL    = cmp.Or(os.Getenv("CARRIER_URL"), "https://127.0.0.1:9443")
	carrierClient = &http.Client{Timeout: 30 * time.Second}
)

func runWorker(ctx context.Context, queue *gue.Client) error {
	worker, err := gue.NewWorker(queue, gue.WorkMap{"buy-label": buyLabel})
	if err != nil {
		return err
	}
	return worker.Run(ctx)
}

func buyLabel(ctx context.Context, job *gue.Job) error {
	var pending parcel
	if err := json.Unmarshal(job.Args, &pending); err != nil {
		return err
	}
	response, err := carrierClient.Post(carrierURL+"/labels", "application/json", bytes.NewReader(job.Args))
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("label for parcel %d: HTTP %s", pending.ID, response.Status)
	}
	var label struct {
		TrackingCode string `json:"tracking_code"`
	}
	if err := json.NewDecoder(response.Body).Decode(&label); err != nil {
		return err
	}
	// The row commits in the transaction that deletes the job.
	_, err = job.Tx().Exec(ctx, "INSERT INTO label VALUES ($1, $2)", pending.ID, label.TrackingCode)
	return err
}
