package awssim

import (
	"bytes"
	"cmp"
	"encoding/json"
	"maps"
	"net/http"
	"net/url"
	"strings"
)

// The content types of AWS's JSON protocols.
const (
	restJSON  = "application/json"
	awsJSON   = "application/x-amz-json-1.1"
	awsJSON10 = "application/x-amz-json-1.0"
)

// readJSON adds the fields of a JSON body to a call's parameters, under the
// names that the Query protocol would give them. That lets the calls of every
// service be read, checked and logged in the same way.
func readJSON(body []byte, params url.Values) error {
	if len(bytes.TrimSpace(body)) == 0 {
		return nil
	}
	var fields map[string]json.RawMessage
	if err := json.Unmarshal(body, &fields); err != nil {
		return apiError("SerializationException", "The request is not a JSON object: %v", err)
	}
	for name, value := range fields {
		switch name {
		case "Action", "Version":
			return unknownParameter(name)
		case "clientRequestToken":
			name = "ClientToken"
		}
		flatten(params, name, value)
	}
	return nil
}

func flatten(params url.Values, name string, value json.RawMessage) {
	var fields map[string]json.RawMessage
	var items []json.RawMessage
	var text string
	switch {
	case json.Unmarshal(value, &fields) == nil:
		for field, value := range fields {
			flatten(params, name+"."+field, value)
		}
	case json.Unmarshal(value, &items) == nil:
		for i, value := range items {
			flatten(params, member(name, i+1), value)
		}
	case json.Unmarshal(value, &text) == nil:
		params.Set(name, text)
	default:
		params.Set(name, string(value))
	}
}

// jsonReply returns a reply that encodes body as JSON, for a service that uses
// a JSON protocol.
func jsonReply[T any](body T) reply {
	return func(w *xmlWriter) { _ = json.NewEncoder(&w.buf).Encode(body) } // Plain data always encodes.
}

func jsonResponse(svc *service, requestID string, body reply, err error) *response {
	resp := &response{status: http.StatusOK, header: http.Header{"Content-Type": {svc.contentType}, "X-Amzn-Requestid": {requestID}}}
	if err != nil {
		e := asError(err)
		resp.status, body = e.status(), jsonReply(map[string]string{"__type": e.Code, "message": e.Message})
		resp.header.Set("X-Amzn-Errortype", e.Code)
		if svc.queryCodes != nil {
			fault := ";Sender"
			if resp.status >= http.StatusInternalServerError {
				fault = ";Receiver"
			}
			resp.header.Set("X-Amzn-Query-Error", cmp.Or(svc.queryCodes[e.Code], e.Code)+fault)
		}
	}
	var w xmlWriter
	body(&w)
	resp.body = w.buf.Bytes()
	return resp
}

// route is a REST action's method and path, in which a part such as {name} is a parameter.
type route struct{ method, path, action string }

// restParams returns the action and parameters that a REST request's URL holds. A request that matches
// no route gets its method and path as its action.
func restParams(r *http.Request, routes []route) url.Values {
	params, parts := r.URL.Query(), strings.Split(r.URL.Path, "/")
	params.Set("Action", r.Method+" "+r.URL.Path)
	for _, route := range routes {
		found, pattern := url.Values{"Action": {route.action}}, strings.Split(route.path, "/")
		matches := route.method == r.Method && len(pattern) == len(parts)
		for i := 0; matches && i < len(parts); i++ {
			if name := strings.Trim(pattern[i], "{}"); name != pattern[i] {
				found.Set(name, parts[i])
			} else {
				matches = name == parts[i]
			}
		}
		if matches {
			maps.Copy(params, found)
		}
	}
	return params
}
