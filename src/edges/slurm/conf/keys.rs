//! Lists the keys that Slurm accepts in a `slurm.conf`, so that `validity` can reject unknown ones.
//!
//! Each list is separated by spaces. It is the union of the keys of versions 18.08 to 26.11, so it
//! includes keys that later versions have dropped.

pub const OF_CLUSTER: &str = "\
    AccountingStorageBackupHost AccountingStorageEnforce AccountingStorageExternalHost \
     AccountingStorageHost AccountingStorageLoc AccountingStorageParameters AccountingStoragePass \
     AccountingStoragePort AccountingStorageTRES AccountingStorageType AccountingStorageUser \
     AccountingStoreFlags AccountingStoreJobComment AcctGatherEnergyType AcctGatherFilesystemType \
     AcctGatherInfinibandType AcctGatherInterconnectType AcctGatherNodeFreq AcctGatherProfileType \
     AllowSpecResourcesUsage AuthAltParameters AuthAltTypes AuthInfo AuthType BackupAddr \
     BackupController BatchStartTimeout BcastExclude BcastParameters BurstBufferParameters \
     BurstBufferType CacheGroups CertgenParameters CertgenType CertmgrParameters CertmgrType \
     CheckpointType ChosLoc CliFilterParameters CliFilterPlugins ClusterName \
     CommunicationParameters CompleteWait ControlAddr ControlMachine CoreSpecPlugin CpuFreqDef \
     CpuFreqGovernors CredType CryptoType DataParserParameters DebugFlags DefaultStorageHost \
     DefaultStorageLoc DefaultStoragePass DefaultStoragePort DefaultStorageType \
     DefaultStorageUser DefCPUPerGPU DefMemPerCPU DefMemPerGPU DefMemPerNode DefRuntimePlugin \
     DependencyParameters DisableRootJobs EioTimeout EnforcePartLimits Epilog EpilogMsgTime \
     EpilogSlurmctld EpilogTimeout ExtSensorsFreq ExtSensorsType FairShareDampeningFactor \
     FastSchedule FederationParameters FirstJobId GetEnvTimeout GpuFreqDef GresTypes \
     GroupUpdateForce GroupUpdateTime HashPlugin HealthCheckInterval HealthCheckNodeState \
     HealthCheckProgram HealthCheckTimeout HttpParserType InactiveLimit InteractiveStepOptions \
     JobAcctGatherFrequency JobAcctGatherParams JobAcctGatherType JobCheckpointDir JobCompHost \
     JobCompLoc JobCompParams JobCompPass JobCompPassScript JobCompPort JobCompType JobCompUser \
     JobContainerType JobCredentialPrivateKey JobCredentialPublicCertificate JobFileAppend \
     JobRequeue JobSubmitPlugins KeepAliveTime KillOnBadExit KillWait LaunchParameters LaunchType \
     Layouts LicenseParameters Licenses LogTimeFormat MailDomain MailProg MaxArraySize \
     MaxBatchRequeue MaxDBDMsgs MaxJobCount MaxJobId MaxMemPerCPU MaxMemPerNode MaxNodeCount \
     MaxStepCount MaxTasksPerNode MCSParameters MCSPlugin MemLimitEnforce MessageTimeout \
     MetricsAuthUsers MetricsParameters MetricsType MinJobAge MpiDefault MpiParams \
     MsgAggregationParams NamespaceType NodeFeaturesPlugins OverTimeLimit PluginDir \
     PlugStackConfig PowerAction PowerParameters PowerPlugin PreemptExemptTime PreemptMode \
     PreemptParameters PreemptType PrEpParameters PrEpPlugins PriorityCalcPeriod \
     PriorityDecayHalfLife PriorityFavorSmall PriorityFlags PriorityMaxAge PriorityParameters \
     PrioritySiteFactorParameters PrioritySiteFactorPlugin PriorityType PriorityUsageResetPeriod \
     PriorityWeightAge PriorityWeightAssoc PriorityWeightFairshare PriorityWeightJobSize \
     PriorityWeightPartition PriorityWeightQOS PriorityWeightTRES PrivateData ProctrackType \
     Prolog PrologEpilogTimeout PrologFlags PrologSlurmctld PrologTimeout PropagatePrioProcess \
     PropagateResourceLimits PropagateResourceLimitsExcept RebootProgram ReconfigFlags \
     RequeueExit RequeueExitHold ResumeFailProgram ResumeProgram ResumeRate ResumeTimeout \
     ResvEpilog ResvOverRun ResvProlog ReturnToService RoutePlugin SallocDefaultCommand \
     SbcastParameters SchedulerAuth SchedulerParameters SchedulerPort SchedulerRootFilter \
     SchedulerTimeSlice SchedulerType ScronParameters SelectType SelectTypeParameters \
     SerializerParameters SerializerPlugins SlurmctldAddr SlurmctldDebug SlurmctldHost \
     SlurmctldHttpAuthParameters SlurmctldLogFile SlurmctldParameters SlurmctldPidFile \
     SlurmctldPlugstack SlurmctldPort SlurmctldPrimaryOffProg SlurmctldPrimaryOnProg \
     SlurmctldSyslogDebug SlurmctldTimeout SlurmdDebug SlurmdHttpAuthParameters SlurmdLogFile \
     SlurmdParameters SlurmdPidFile SlurmdPort SlurmdSpoolDir SlurmdSyslogDebug SlurmdTimeout \
     SlurmdUser SlurmrestdHttpAuthParameters SlurmrestdParameters SlurmSchedLogFile \
     SlurmSchedLogLevel SlurmstepdParameters SlurmUser SrunEpilog SrunPortRange SrunProlog \
     StateSaveLocation SuspendExcNodes SuspendExcParts SuspendExcStates SuspendProgram \
     SuspendRate SuspendTime SuspendTimeout SwitchParameters SwitchType TaskEpilog TaskPlugin \
     TaskPluginParam TaskProlog TCPTimeout TLSParameters TLSType TmpFS TopologyParam \
     TopologyPlugin TrackWCKey TreeWidth UnkillableStepProgram UnkillableStepTimeout \
     UrlParserType UsePAM VSizeFactor WaitTime X11Parameters";

pub const OF_NODES: &str = "\
    BcastAddr Boards CoreSpecCount CoresPerSocket CpuBind CPUs CPUSpecList Feature Features Gres \
                            GresConf MemSpecLimit NodeAddr NodeHostname Parameters Port Procs \
                            RealMemory Reason RestrictedCoresPerGPU Sockets SocketsPerBoard State \
                            SuspendTime ThreadsPerCore TmpDisk Topology TRESWeights Weight";

/// The last two keys appear only in the output of `scontrol`, from which `collect` may build the
/// file.
pub const OF_PARTITIONS: &str = "\
    AllocNodes AllowAccounts AllowGroups AllowQos Alternate CpuBind Default DefaultTime \
     DefCPUPerGPU DefMemPerCPU DefMemPerGPU DefMemPerNode DenyAccounts DenyQos DisableRootJobs \
     Exclusive ExclusiveTopo ExclusiveUser GraceTime Hidden LLN MaxCPUsPerNode MaxCPUsPerSocket \
     MaxMemPerCPU MaxMemPerNode MaxNodes MaxTime MinNodes Nodes OverSubscribe OverTimeLimit \
     PowerDownOnIdle PreemptMode Priority PriorityJobFactor PriorityTier QOS ReqResv \
     ResumeTimeout RootOnly SelectTypeParameters Shared State SuspendTime SuspendTimeout Topology \
     TRESBillingWeights JobDefaults NodeSets";

/// Keys for which `validity` checks only that the value is a whole number, as Slurm requires.
pub const NUMERIC: &str = "\
    BatchStartTimeout CompleteWait EioTimeout EpilogMsgTime FirstJobId GetEnvTimeout \
     GroupUpdateForce GroupUpdateTime HealthCheckInterval InactiveLimit JobFileAppend JobRequeue \
     KillOnBadExit KillWait MaxArraySize MaxDBDMsgs MaxJobCount MaxJobId MaxStepCount \
     MaxTasksPerNode MessageTimeout MinJobAge PropagatePrioProcess ResumeRate ReturnToService \
     SchedulerTimeSlice SlurmctldTimeout SlurmdPort SlurmdTimeout SuspendRate TCPTimeout \
     TreeWidth UnkillableStepTimeout WaitTime";

pub const OF_NODE_SETS: &str = "Feature Nodes";

pub const OF_DOWN_NODES: &str = "Reason State";

pub const OF_FRONT_ENDS: &str =
    "AllowGroups AllowUsers DenyGroups DenyUsers FrontendAddr Port Reason State";
