package awssim

import (
	"cmp"
	"fmt"
	"regexp"
	"time"
)

// session is what AssumeRole issued under an access key.
type session struct {
	principal, arn, account, userID string
	expires                         time.Time
}

const stsNamespace = "https://sts.amazonaws.com/doc/2011-06-15/"

var stsService = &service{
	name:      "sts",
	namespace: stsNamespace,
	throttled: "Throttling", unsigned: "MissingAuthenticationToken", expired: "ExpiredToken",
	success: querySuccess,
	failure: queryFailure(stsNamespace),
	actions: map[string]action{
		"GetCallerIdentity": {run: (*Sim).getCallerIdentity},
		"AssumeRole":        {run: (*Sim).assumeRole, accepts: "RoleArn RoleSessionName DurationSeconds ExternalId"},
		// Any token is taken. A [Fault] with the code InvalidIdentityToken or IDPCommunicationError refuses one.
		"AssumeRoleWithWebIdentity": {run: (*Sim).assumeRole, unsigned: true, accepts: "RoleArn RoleSessionName DurationSeconds WebIdentityToken"},
	},
}

// querySuccess and queryFailure are the envelopes of every Query service but EC2.
func querySuccess(w *xmlWriter, action, requestID string, body reply) {
	w.element(action+"Result", func() { body(w) })
	w.element("ResponseMetadata", func() { w.text("RequestId", requestID) })
}

func queryFailure(namespace string) func(*xmlWriter, string, *Error) {
	return func(w *xmlWriter, requestID string, err *Error) {
		w.root("ErrorResponse", namespace, func() {
			w.element("Error", func() {
				if err.status() < 500 {
					w.text("Type", "Sender")
				} else {
					w.text("Type", "Receiver")
				}
				w.text("Code", err.Code)
				w.text("Message", err.Message)
			})
			w.text("RequestId", requestID)
		})
	}
}

// identity returns the caller behind an access key. A key that STS did not
// issue is treated as an IAM user with the key as its name.
func (s *Sim) identity(accessKey string) session {
	if issued, ok := s.sessions[accessKey]; ok {
		return issued
	}
	return session{principal: accessKey, arn: "arn:aws:iam::" + s.account + ":user/" + accessKey, account: s.account, userID: accessKey}
}

func (s *Sim) getCallerIdentity(r *request) (reply, error) {
	who := s.identity(r.call.AccessKey)
	return func(w *xmlWriter) {
		w.text("Arn", who.arn)
		w.text("UserId", who.userID)
		w.text("Account", who.account)
	}, nil
}

var (
	roleARN     = regexp.MustCompile(`^arn:([a-z-]+):iam::(\d{12}):role/(?:.*/)?([\w+=,.@-]+)$`)
	sessionName = regexp.MustCompile(`^[\w+=,.@-]{2,64}$`)
)

func (s *Sim) assumeRole(r *request) (reply, error) {
	role, name := roleARN.FindStringSubmatch(r.get("RoleArn")), r.get("RoleSessionName")
	seconds := cmp.Or(r.number("DurationSeconds", 900, 43_200), 3600)
	switch {
	case role == nil:
		return nil, apiError("ValidationError", "%q is not the ARN of a role", r.get("RoleArn"))
	case !sessionName.MatchString(name):
		return nil, apiError("ValidationError", "%q is not a valid session name", name)
	case r.err != nil:
		return nil, apiError("ValidationError", "%s", asError(r.err).Message)
	}
	n := s.newNumber()
	key := fmt.Sprintf("ASIA%016X", n)
	issued := session{
		principal: r.get("RoleArn"),
		arn:       fmt.Sprintf("arn:%s:sts::%s:assumed-role/%s/%s", role[1], role[2], role[3], name),
		account:   role[2],
		userID:    fmt.Sprintf("AROA%016X:%s", n, name),
		expires:   time.Now().Add(cmp.Or(s.opts.SessionLife, time.Duration(seconds)*time.Second)),
	}
	s.sessions[key] = issued
	return func(w *xmlWriter) {
		w.element("Credentials", func() {
			w.text("AccessKeyId", key)
			w.text("SecretAccessKey", "simulated")
			w.text("SessionToken", "simulated")
			w.time("Expiration", issued.expires)
		})
		w.element("AssumedRoleUser", func() {
			w.text("Arn", issued.arn)
			w.text("AssumedRoleId", issued.userID)
		})
	}, nil
}
