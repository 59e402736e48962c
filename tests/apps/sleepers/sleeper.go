// Prints the seconds that each kind of wait took, on the monotonic and on the wall clock.
package main

import (
	"fmt"
	"net"
	"time"
)

func measure(wait func()) {
	start := time.Now()
	wait()
	fmt.Println(time.Since(start).Seconds(), time.Now().Round(0).Sub(start).Seconds())
}

func main() {
	measure(func() { time.Sleep(time.Minute) })
	measure(func() { <-time.NewTicker(time.Minute).C })
	measure(func() {
		listener, _ := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
		listener.SetDeadline(time.Now().Add(time.Minute))
		listener.Accept()
	})
}
