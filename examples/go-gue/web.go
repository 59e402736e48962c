package main

import (
	"cmp"
	"encoding/json"
	"log"
	"net/http"
	"os"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/vgarvardt/gue/v5"
	"github.com/vgarvardt/gue/v5/adapter/pgxv5"
)

type parcel struct {
	ID int64 `json:"parcel_id"`
}

func serveHTTP(pool *pgxpool.Pool, queue *gue.Client) error {
	http.HandleFunc("POST /parcels", func(response http.ResponseWriter, request *http.Request) {
		ctx := request.Context()
		var body []byte
		err := pgx.BeginFunc(ctx, pool, func(tx pgx.Tx) (err error) {
			var created parcel
			row := tx.QueryRow(ctx, "INSERT INTO parcel (recipient) VALUES ($1) RETURNING id", request.FormValue("recipient"))
			if err = row.Scan(&created.ID); err != nil {
				return err
			}
			if body, err = json.Marshal(created); err != nil {
				return err
			}
			return queue.EnqueueTx(ctx, &gue.Job{Type: "buy-label", Args: body}, pgxv5.NewTx(tx))
		})
		if err != nil {
			log.Print(err)
			http.Error(response, "internal error", http.StatusInternalServerError)
			return
		}
		response.Header().Set("Content-Type", "application/json")
		response.Write(body)
	})
	return http.ListenAndServe("127.0.0.1:"+cmp.Or(os.Getenv("PORT"), "8080"), nil)
}
