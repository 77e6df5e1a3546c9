AWSTemplateFormatVersion: "2010-09-09"
Description: An SQS queue for one Berth's --interruption-queue, and the EventBridge rules that fill it.

Parameters:
  ClusterName:
    Type: String
    Description: The queue is named berth- and this. Each cluster needs a stack of its own.
    AllowedPattern: "[A-Za-z0-9_-]{1,74}"
  HookName:
    Type: String
    Description: The controller's --interruption-hook.
    Default: berth
    AllowedPattern: "[A-Za-z0-9_/-]{1,255}"

Resources:
  Queue:
    Type: AWS::SQS::Queue
    # It holds nothing that is worth keeping.
    DeletionPolicy: Delete
    UpdateReplacePolicy: Delete
    Properties:
      QueueName: {"Fn::Sub": "berth-${ClusterName}"}
      # Berth ignores messages that are older than this.
      MessageRetentionPeriod: 900
      SqsManagedSseEnabled: true

  # Whoever can write to the queue can drain a node, so it admits only the rules below.
  QueuePolicy:
    Type: AWS::SQS::QueuePolicy
    Properties:
      Queues: [{Ref: Queue}]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Sid: OwnRules
            Effect: Allow
            Principal: {Service: events.amazonaws.com}
            Action: sqs:SendMessage
            Resource: {"Fn::GetAtt": [Queue, Arn]}
            Condition:
              ArnEquals:
                aws:SourceArn:
                  - {"Fn::GetAtt": [SpotRule, Arn]}
                  - {"Fn::GetAtt": [StateChangeRule, Arn]}
                  - {"Fn::GetAtt": [TerminationHookRule, Arn]}
                  - {"Fn::GetAtt": [HealthRule, Arn]}
          - Sid: OnlyTLS
            Effect: Deny
            Principal: "*"
            Action: sqs:*
            Resource: {"Fn::GetAtt": [Queue, Arn]}
            Condition:
              Bool: {aws:SecureTransport: "false"}

  SpotRule:
    Type: AWS::Events::Rule
    Properties:
      Description: Interruption warnings and rebalance recommendations, for Berth
      EventPattern:
        source: [aws.ec2]
        detail-type:
          - EC2 Spot Instance Interruption Warning
          - EC2 Capacity Reservation Instance Interruption Warning
          - EC2 Instance Rebalance Recommendation
      Targets: [{Id: berth, Arn: {"Fn::GetAtt": [Queue, Arn]}}]

  StateChangeRule:
    Type: AWS::Events::Rule
    Properties:
      Description: Instances that stop or shut down, for Berth
      EventPattern:
        source: [aws.ec2]
        detail-type: [EC2 Instance State-change Notification]
        detail:
          state: [stopping, stopped, shutting-down, terminated]
      Targets: [{Id: berth, Arn: {"Fn::GetAtt": [Queue, Arn]}}]

  TerminationHookRule:
    Type: AWS::Events::Rule
    Properties:
      Description: Instances that enter Berth's termination hook
      EventPattern:
        source: [aws.autoscaling]
        detail-type: [EC2 Instance-terminate Lifecycle Action]
        detail:
          LifecycleHookName: [{Ref: HookName}]
      Targets: [{Id: berth, Arn: {"Fn::GetAtt": [Queue, Arn]}}]

  HealthRule:
    Type: AWS::Events::Rule
    Properties:
      Description: Scheduled events of instances, for Berth
      EventPattern:
        source: [aws.health]
        detail-type: [AWS Health Event]
        detail:
          service: [EC2]
          eventTypeCategory: [scheduledChange]
      Targets: [{Id: berth, Arn: {"Fn::GetAtt": [Queue, Arn]}}]

Outputs:
  QueueURL:
    Description: The value for --interruption-queue.
    Value: {Ref: Queue}
  QueueARN:
    Description: The resource to which the IAM policy's statement ReadQueue can be narrowed.
    Value: {"Fn::GetAtt": [Queue, Arn]}
