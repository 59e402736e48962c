package main

import (
	"fmt"
	"net/http"
	"net/url"
	"os"
)

// effect is the one call that a handler makes to queuequake. Outside a trial it does nothing.
// Call it where the job's side effect is. If it returns an error, the job must fail.
func effect(key string) error {
	sink := os.Getenv("QUEUEQUAKE_SINK")
	if sink == "" {
		return nil
	}
	reply, err := http.Post(sink+"/effect/"+url.PathEscape(key), "", nil)
	if err != nil {
		return err
	}
	defer reply.Body.Close()
	if reply.StatusCode != http.StatusOK {
		return fmt.Errorf("the sink answered %s", reply.Status)
	}
	return nil
}
