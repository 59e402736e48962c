// Sends a line to each TRANSPORT=ADDRESS argument, and prints whether that worked.
// The transport `self` sends to a TCP listener that this process opens at ADDRESS.
package main

import (
	"errors"
	"fmt"
	"net"
	"os"
	"strings"
	"syscall"
)

func sendLine(transport, address string) error {
	if transport == "self" {
		listener, err := net.Listen("tcp", address)
		if err != nil {
			return err
		}
		defer listener.Close()
		transport, address = "tcp", listener.Addr().String()
	}
	connection, err := net.Dial(transport, address)
	if err != nil {
		return err
	}
	defer connection.Close()
	_, err = connection.Write([]byte("go\n"))
	return err
}

func main() {
	for _, argument := range os.Args[1:] {
		transport, address, _ := strings.Cut(argument, "=")
		switch err := sendLine(transport, address); {
		case err == nil:
			fmt.Println("sent")
		case errors.Is(err, syscall.ECONNREFUSED):
			fmt.Println("refused")
		default:
			fmt.Println(err)
		}
	}
}
