package awssim

import (
	"encoding/base64"
	"slices"
	"strconv"
	"time"
)

// largeAccount is the number of interfaces past which a listing must be paged or narrowly filtered.
// AWS documents the rule but not the figure.
const largeAccount = 10_000

var narrowFilters = []string{"vpc-id", "subnet-id", "group-id", "mac-address"}

// listing holds the parsed parameters of an EC2 Describe call, and the time
// whose state the call sees.
type listing struct {
	ids            []string
	filters        []filter
	from, pageSize int
	paged          bool
	asOf           time.Time
}

func readListing[T any](s *Sim, t *table[T], r *request, idParam string) (listing, error) {
	l := listing{
		ids:      r.list(idParam),
		pageSize: r.number("MaxResults", 5, 1000),
		paged:    r.has("MaxResults"),
		asOf:     s.readTime(),
	}
	if l.paged && len(l.ids) > 0 {
		r.fail(apiError("InvalidParameterCombination", "The parameter %s cannot be used with the parameter MaxResults", idParam))
	}
	if most := s.opts.MaxPageSize; most > 0 && len(l.ids) == 0 && (!l.paged || most < l.pageSize) {
		l.pageSize = most
	}
	// A token is only a position: a client that drops its filters on the second page gets everything.
	if token := r.get("NextToken"); token != "" {
		text, decodeErr := base64.StdEncoding.DecodeString(token)
		position, err := strconv.Atoi(string(text))
		if decodeErr != nil || err != nil || position < 0 {
			r.fail(apiError("InvalidPaginationToken", "The pagination token is not valid."))
		}
		l.from = position
	}
	var err error
	l.filters, err = t.readFilters(r)
	r.fail(err)
	return l, r.err
}

// visible returns a resource as a Describe call sees it at the given time, or
// nil if it did not exist then or is hidden by [Sim.Hide].
func visible[T any](s *Sim, r *row[T], asOf time.Time) *T {
	if r == nil || s.hidden[r.id] > 0 {
		return nil
	}
	return r.at(asOf)
}

// page returns the resources that a listing asks for by ID, or else one page of
// those that match its filters.
func page[T any](s *Sim, t *table[T], l listing) (records []*T, nextToken string, err error) {
	if len(l.ids) > 0 {
		for _, id := range slices.Compact(slices.Sorted(slices.Values(l.ids))) {
			record := visible(s, t.byID[id], l.asOf)
			if record == nil {
				return nil, "", t.kind.missing(id)
			}
			if t.matches(record, l.filters) {
				records = append(records, record)
			}
		}
		return records, "", nil
	}
	for r := range t.candidates(l.filters, l.from) {
		record := visible(s, r, l.asOf)
		if record == nil || !t.matches(record, l.filters) {
			continue
		}
		if l.pageSize > 0 && len(records) == l.pageSize {
			return records, base64.StdEncoding.EncodeToString([]byte(strconv.Itoa(r.position))), nil
		}
		records = append(records, record)
	}
	return records, "", nil
}

func (s *Sim) describeNetworkInterfaces(r *request) (reply, error) {
	l, err := readListing(s, s.enis, r, "NetworkInterfaceId")
	if err != nil {
		return nil, err
	}
	narrow := slices.ContainsFunc(l.filters, func(f filter) bool { return slices.Contains(narrowFilters, f.name) })
	if s.enis.live > largeAccount && !l.paged && !narrow && len(l.ids) == 0 {
		return nil, apiError("OperationNotPermitted", "The account has too many network interfaces to describe without pagination.")
	}
	// EC2 makes its pages by VPC and subnet, and applies the other filters to each page. So a page can be
	// empty and still have a token, and a listing by tag costs a call for every page of the VPC.
	all := l.filters
	if l.pageSize > 0 {
		l.filters = slices.DeleteFunc(slices.Clone(all), func(f filter) bool { return f.name != "vpc-id" && f.name != "subnet-id" })
	}
	enis, next, err := page(s, s.enis, l)
	if err != nil {
		return nil, err
	}
	enis = slices.DeleteFunc(enis, func(e *ENI) bool { return !s.enis.matches(e, all) })
	return func(w *xmlWriter) {
		writeSet(w, "networkInterfaceSet", enis, func(e *ENI) { s.writeENI(w, e, l.asOf) })
		w.optional("nextToken", next)
	}, nil
}

func (s *Sim) describeInstances(r *request) (reply, error) {
	l, err := readListing(s, s.instances, r, "InstanceId")
	if err != nil {
		return nil, err
	}
	instances, next, err := page(s, s.instances, l)
	if err != nil {
		return nil, err
	}
	attached := map[string][]*ENI{}
	for _, i := range instances {
		// Newest first: EC2 promises no order, so the primary interface need not lead.
		for _, r := range slices.Backward(s.enis.index[indexKey{attachedTo, i.ID}]) {
			if e := visible(s, r, l.asOf); e != nil && e.Attachment != nil && e.Attachment.InstanceID == i.ID && !i.Terminated {
				attached[i.ID] = append(attached[i.ID], e)
			}
		}
	}
	return func(w *xmlWriter) {
		writeSet(w, "reservationSet", instances, func(i *Instance) {
			w.text("reservationId", "r"+i.ID[1:])
			w.text("ownerId", s.account)
			writeSet(w, "instancesSet", []*Instance{i}, func(i *Instance) { s.writeInstance(w, i, attached[i.ID], l.asOf) })
		})
		w.optional("nextToken", next)
	}, nil
}

func (s *Sim) describeSubnets(r *request) (reply, error) {
	l, err := readListing(s, s.subnets, r, "SubnetId")
	if err != nil {
		return nil, err
	}
	subnets, next, err := page(s, s.subnets, l)
	if err != nil {
		return nil, err
	}
	free := map[string]int{}
	for _, n := range subnets {
		free[n.ID] = s.pools[n.ID].free
	}
	return func(w *xmlWriter) {
		writeSet(w, "subnetSet", subnets, func(n *Subnet) { s.writeSubnet(w, n, free[n.ID]) })
		w.optional("nextToken", next)
	}, nil
}
