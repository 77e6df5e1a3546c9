package process

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"strconv"
	"sync"
)

// ErrPortTaken marks a process that ended because it could not bind a port.
var ErrPortTaken = errors.New("a port was already in use")

// Ports are drawn from below the range that Linux and macOS use for outgoing
// connections and for port 0, so that one stays free while its process is down.
const (
	lowestPort = 23000
	portCount  = 7000
)

// Ports is a set of reserved loopback TCP ports. The zero value is empty.
//
// A child cannot be handed an open listener, so a port is reserved by holding
// the UDP port of the same number. Other sandboxes respect that, and the kernel
// lets go of it however this process ends.
type Ports struct {
	mu   sync.Mutex
	held []net.PacketConn
}

// Reserve reserves a free port for each of addresses, and stores it there as
// "127.0.0.1:port".
func (p *Ports) Reserve(addresses ...*string) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, address := range addresses {
		hold, err := holdFreePort()
		if err != nil {
			return err
		}
		p.held = append(p.held, hold)
		*address = hold.LocalAddr().String()
	}
	return nil
}

// Release gives up every reservation.
func (p *Ports) Release() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, hold := range p.held {
		_ = hold.Close()
	}
	p.held = nil
}

func holdFreePort() (net.PacketConn, error) {
	var err error
	for range 200 {
		address := net.JoinHostPort("127.0.0.1", strconv.Itoa(lowestPort+rand.IntN(portCount)))
		var hold net.PacketConn
		if hold, err = net.ListenPacket("udp4", address); err != nil {
			continue
		}
		var trial net.Listener
		if trial, err = net.Listen("tcp4", address); err == nil {
			_ = trial.Close()
			return hold, nil
		}
		_ = hold.Close()
	}
	return nil, fmt.Errorf("find a free loopback port: %w", err)
}

// RetryPorts calls start again, a few times, while it fails with ErrPortTaken:
// any other program can take a port between its reservation and its use.
func RetryPorts(start func() error) error {
	err := start()
	for try := 0; try < 4 && errors.Is(err, ErrPortTaken); try++ {
		err = start()
	}
	return err
}
