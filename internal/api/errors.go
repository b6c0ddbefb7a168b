package api

import (
	"errors"
	"fmt"
)

// Code is PBS's number for an error. A command exits with it, modulo 256.
type Code int

// The errors that Kerf gives.
const (
	UnknownJob       Code = 15001
	UnknownAttribute Code = 15002
	ReadOnly         Code = 15003
	InvalidRequest   Code = 15004
	Unauthorized     Code = 15007
	Unavailable      Code = 15010 // no server answers; the only error that a command retries
	Internal         Code = 15011
	BadValue         Code = 15014
	JobRunning       Code = 15015
	BadState         Code = 15016
	UnknownQueue     Code = 15018
	QueueDisabled    Code = 15021
	QueueDenied      Code = 15022
	BadUser          Code = 15023
	Exists           Code = 15025
	Busy             Code = 15027 // the object is in use
	TooManyJobs      Code = 15032
	UnknownResource  Code = 15035
	OverLimit        Code = 15036
	NoDefaultQueue   Code = 15037
	NotRerunnable    Code = 15038
	NoRoute          Code = 15039
	NoResources      Code = 15044
	UnknownNode      Code = 15062
	UnknownResv      Code = 15084
	BadTime          Code = 15086
	HookRejected     Code = 15136
	JobFinished      Code = 15139
	OverEntityLimit  Code = 15142
	SubjobFinished   Code = 15159
	BadJobID         Code = 1
)

// Error is a refusal. Text begins with PBS's words, where it has any, and goes on to the cause and the fix.
type Error struct {
	Code Code   `cbor:"1,keyasint,omitempty"`
	Text string `cbor:"2,keyasint,omitempty"`
	// Subject is the job or object that it concerns, for a request that named several.
	Subject string `cbor:"3,keyasint,omitempty"`
}

func (e *Error) Error() string { return e.Text }

// Errorf returns an *Error.
func Errorf(code Code, format string, args ...any) error {
	return &Error{Code: code, Text: fmt.Sprintf(format, args...)}
}

// AsError returns err's text, with its code if it has one.
func AsError(err error) *Error {
	if coded, ok := errors.AsType[*Error](err); ok {
		return &Error{Code: coded.Code, Text: err.Error(), Subject: coded.Subject}
	}
	return &Error{Code: Internal, Text: err.Error()}
}
