// Core NATS with its Go client, which writes as soon as its flusher runs and so needs no choice of mode.
// The arguments, cases and output are those of rival.hpp.
package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"log"
	"os"
	"sort"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"
)

const (
	// Short, since the server parses and looks up the subject of every message.
	requests = "q"
	replies  = "r"

	inFlight = 256
	patience = time.Minute
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

// An empty request asks how many messages have arrived.
func serve(connection *nats.Conn, address string) {
	arrived := 0
	subscription := must(connection.Subscribe(requests, func(message *nats.Msg) {
		switch {
		case message.Reply == "":
			arrived++
		case len(message.Data) > 0:
			check(message.Respond(message.Data))
		default:
			check(message.Respond([]byte(strconv.Itoa(arrived))))
			arrived = 0
		}
	}))
	check(subscription.SetPendingLimits(-1, -1)) // Past a limit it would drop messages.
	check(connection.Flush())
	fmt.Fprintln(os.Stderr, "ready", address)
	select {}
}

type trial struct {
	connection *nats.Conn
	payload    []byte
	length     time.Duration
	pause      time.Duration
}

func report(name string, messages int, began time.Time, latencies map[string]float64) {
	rate := float64(messages) / time.Since(began).Seconds()
	line := map[string]any{"name": name, "messages": messages, "per_second": rate, "latency_us": latencies}
	check(json.NewEncoder(os.Stdout).Encode(line))
}

// In microseconds.
func (t trial) roundTrips(length time.Duration) []float64 {
	var times []float64
	began := time.Now()
	for due := began; len(times) == 0 || time.Since(began) < length; due = due.Add(t.pause) {
		if t.pause > 0 {
			time.Sleep(time.Until(due))
		}
		asked := time.Now()
		must(t.connection.Request(requests, t.payload, patience))
		times = append(times, 1e6*time.Since(asked).Seconds())
	}
	return times
}

func (t trial) askInTurn() {
	t.roundTrips(t.length / 20) // To warm up.
	began := time.Now()
	times := t.roundTrips(t.length)
	sort.Float64s(times)
	report("ask", len(times), began, map[string]float64{"p50": times[len(times)/2], "p99": times[len(times)*99/100]})
}

// All replies come to one callback, which is faster than a Request for each, with its own subject and timer.
func (t trial) askAtOnce() {
	ask := func() { check(t.connection.PublishRequest(requests, replies, t.payload)) }
	asked, answered := inFlight, 0
	finished := make(chan struct{})
	began := time.Now()
	subscription := must(t.connection.Subscribe(replies, func(*nats.Msg) {
		answered++
		if time.Since(began) < t.length {
			asked++
			ask()
		} else if answered == asked {
			close(finished)
		}
	}))
	for count := 0; count < inFlight; count++ {
		ask()
	}
	select {
	case <-finished:
	case <-time.After(t.length + patience):
		log.Fatal("replies were lost")
	}
	report("pipelined", answered, began, nil)
	check(subscription.Unsubscribe())
}

func (t trial) sendMany() {
	const betweenLooks = 512
	sent := 0
	began := time.Now()
	for ; time.Since(began) < t.length; sent += betweenLooks {
		for count := 0; count < betweenLooks; count++ {
			check(t.connection.Publish(requests, t.payload))
		}
	}
	if string(must(t.connection.Request(requests, nil, patience)).Data) != strconv.Itoa(sent) {
		log.Fatal("messages were lost")
	}
	report("send", sent, began, nil)
}

func main() {
	words := os.Args[1:]
	serves := len(words) == 2 && words[0] == "serve"
	if !serves && (len(words) != 5 || words[0] != "drive") {
		log.Fatal("write serve ADDRESS, or drive ADDRESS SIZE SECONDS PAUSE_US")
	}
	connection := must(nats.Connect("nats://"+words[1], nats.NoReconnect()))
	if serves {
		serve(connection, words[1])
	}
	t := trial{
		connection: connection,
		payload:    bytes.Repeat([]byte("x"), must(strconv.Atoi(words[2]))),
		length:     must(time.ParseDuration(words[3] + "s")),
		pause:      must(time.ParseDuration(words[4] + "us")),
	}
	t.askInTurn()
	if t.pause == 0 {
		t.askAtOnce()
		t.sendMany()
	}
}
