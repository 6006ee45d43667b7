BEGIN TRANSACTION;
CREATE TABLE alembic_version (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "alembic_version" VALUES('v3.2.0.a');
CREATE TABLE hpsearch_leases (
	study VARCHAR(32) NOT NULL, 
	number INTEGER NOT NULL, 
	owner VARCHAR(32), 
	epoch INTEGER NOT NULL, 
	expires DOUBLE NOT NULL, 
	needs BIGINT NOT NULL, 
	history TEXT NOT NULL, 
	PRIMARY KEY (study, number)
);
INSERT INTO "hpsearch_leases" VALUES('6758ce28aed74c1e8bcecfc3826fc228',6,NULL,1,1.79859270667098736758e+09,0,'{"attributes":{"oom_recoveries":0,"restarts":0,"resumed_from_step":0,"optimizer_steps":8,"device":"cpu","host":"localhost","memory_limit_mb":200.0,"probe_seconds":0.756,"hpsearch:start_seconds":0.813,"precision":"fp32","hpsearch:confusion":[[0,0,17],[1,0,6],[1,1,9]],"micro_batch":16,"micro_batch_positions":16,"peak_memory_mb":2.0,"train_seconds":0.1784,"examples_per_second":717.5,"data_wait_fraction":0.028,"val_loss":0.604395180940628,"best_epoch":1,"hpsearch:pace":{"done":1,"length":3,"step_seconds":0.2161}},"story":["Probe: the worst micro-batch, 16 examples, fits in 200 MB (1 attempt).","Paused; the last checkpoint is at step 8."],"knowledge":{"coupling":{"cause":"","in_training":false,"in_validation":false,"in_buffers":false,"moving":[],"changes_meaning":false,"fewest":1,"advice":"","draws":"","validation_draws":false},"comparisons":0,"most_compared":64,"fits":16,"fails":null,"attempts":0,"train":null,"validation":null,"regrow_after":10,"most_loaders":null,"spills_activations":true,"spills_optimizer":false,"splits_coupled":false},"capacity":209715200,"lesson":{"setting":"cpu 209715200 fp32","fits":16,"fails":null},"precision":"fp32","processes":1,"checkpoint_step":8,"awaits_promotion":false,"retirements":0,"waits":0,"stalls":0,"first_error":"","first_traceback":""}');
INSERT INTO "hpsearch_leases" VALUES('1a4a9ad981854a24b55a61db23f3b6fb',6,NULL,1,1.79859276128899717335e+09,0,'{"attributes":{"oom_recoveries":0,"restarts":0,"resumed_from_step":0,"optimizer_steps":0,"device":"cpu","host":"localhost","memory_limit_mb":200.0,"micro_batch":1,"last_process_began_at":0,"peak_memory_mb":0.8},"story":["Paused; the last checkpoint is at step 0."],"knowledge":{"coupling":null,"comparisons":0,"most_compared":64,"fits":0,"fails":null,"attempts":0,"train":null,"validation":null,"regrow_after":10,"most_loaders":null,"spills_activations":false,"spills_optimizer":false,"splits_coupled":false},"capacity":209715200,"lesson":null,"precision":null,"processes":1,"checkpoint_step":0,"awaits_promotion":false,"retirements":0,"waits":0,"stalls":0,"first_error":"","first_traceback":""}');
INSERT INTO "hpsearch_leases" VALUES('746ba6bc5b0248419e46a0531c86be8e',5,NULL,1,1.79859290263801932336e+09,0,'{"attributes":{"oom_recoveries":0,"restarts":0,"resumed_from_step":0,"optimizer_steps":4,"device":"cpu","host":"localhost","memory_limit_mb":21292.5,"probe_seconds":0.7,"hpsearch:start_seconds":0.761,"precision":"fp32","hpsearch:confusion":[[0,0,6],[0,1,11],[1,0,10],[1,1,5]],"micro_batch":16,"micro_batch_positions":16,"peak_memory_mb":0.0,"train_seconds":0.0904,"examples_per_second":707.6,"data_wait_fraction":0.069,"val_loss":0.8741698563098907,"best_epoch":1,"hpsearch:pace":{"done":1,"length":9,"step_seconds":0.2394}},"story":["Probe: the worst micro-batch, 16 examples, fits in 16.8 GB (1 attempt).","Paused at step 4, until it is promoted."],"knowledge":{"coupling":{"cause":"","in_training":false,"in_validation":false,"in_buffers":false,"moving":[],"changes_meaning":false,"fewest":1,"advice":"","draws":"","validation_draws":false},"comparisons":0,"most_compared":64,"fits":16,"fails":null,"attempts":0,"train":null,"validation":null,"regrow_after":10,"most_loaders":null,"spills_activations":true,"spills_optimizer":false,"splits_coupled":false},"capacity":22326752460,"lesson":{"setting":"cpu 22326752460 fp32","fits":16,"fails":null},"precision":"fp32","processes":0,"checkpoint_step":4,"awaits_promotion":true,"retirements":0,"waits":0,"stalls":0,"first_error":"","first_traceback":""}');
CREATE TABLE hpsearch_studies (
	study VARCHAR(32) NOT NULL, 
	definition TEXT NOT NULL, 
	PRIMARY KEY (study)
);
INSERT INTO "hpsearch_studies" VALUES('6758ce28aed74c1e8bcecfc3826fc228','{"format":4,"uuid":"6758ce28aed74c1e8bcecfc3826fc228","folder":"task-6758ce28","workdir":"/PROJECT/hpsearch-work","config":{"name":"task","trials":7,"timeout":null,"total_epochs":null,"seed":0,"metric":null,"direction":null,"sampler":"auto","pruner":"auto","task":"/PROJECT/user.py:Points","objective":null,"command":null,"command_folder":null,"metric_pattern":null,"precision":"fp32","max_micro_batch":null,"split_steps":"auto","loader_workers":null,"examples_per_epoch":null,"validations_per_epoch":1,"patience":8,"keep_best":3,"checkpoint_interval":60.0,"hang_timeout":300.0,"lease":45.0,"tensorboard":false,"data":null,"params":{},"start":[{"width":8,"learning_rate":0.01},{"width":16,"learning_rate":0.01},{"width":8,"learning_rate":0.008},{"width":16,"learning_rate":0.008},{"width":8,"learning_rate":0.0001},{"width":100000000,"learning_rate":0.001},{"width":16,"learning_rate":0.009}],"options":{},"slurm":{"workers":1,"partition":null,"gpus":"0","cpus":null,"memory":null,"time":null,"setup":[],"options":[]}},"description":{"parameters":{"batch_size":{"default":16,"kind":"int","first":null,"words":["full"],"at_least":1.0,"above":null,"at_most":null,"below":null},"epochs":{"default":3,"kind":"int","first":null,"words":[],"at_least":1.0,"above":null,"at_most":null,"below":null},"optimizer":{"default":"adamw","kind":"word","first":"adamw","words":["adamw","adam","sgd","muon"],"at_least":null,"above":null,"at_most":null,"below":null},"learning_rate":{"default":{"low":0.0001,"high":0.01,"log":true},"kind":"float","first":0.001,"words":[],"at_least":0.0,"above":null,"at_most":null,"below":null},"weight_decay":{"default":0.01,"kind":"float","first":null,"words":[],"at_least":0.0,"above":null,"at_most":null,"below":null},"max_grad_norm":{"default":1.0,"kind":"float","first":1.0,"words":[],"at_least":0.0,"above":null,"at_most":null,"below":null},"warmup_fraction":{"default":0.1,"kind":"float","first":0.1,"words":[],"at_least":0.0,"above":null,"at_most":1.0,"below":null},"schedule":{"default":"cosine","kind":"word","first":"cosine","words":["cosine","linear","exponential","constant"],"at_least":null,"above":null,"at_most":null,"below":null},"decay_rate":{"default":0.9,"kind":"float","first":0.9,"words":[],"at_least":null,"above":0.0,"at_most":1.0,"below":null},"width":{"default":[8,16,100000000],"kind":"int","first":null,"words":[],"at_least":null,"above":null,"at_most":null,"below":null}},"size_parameters":["width"],"training_parameters":["batch_size","epochs","optimizer","learning_rate","weight_decay","max_grad_norm","warmup_fraction","schedule","decay_rate"],"metric":"accuracy","direction":"maximize","further_goals":{},"examples_per_epoch":null,"labels":[],"target":"class","target_facts":{},"alphabet":null,"data_fingerprint":"e3b0c44298fc1c14","sources":{"user.py":"fea615edfd843d89"},"packages":{"colorlog":"6.12.0","filelock":"4.7.0","hpsearch":"0.1.0","numpy":"2.4.6","optuna":"5.1.0","packaging":"26.4","torch":"2.13.0+cpu"},"summary":"","warnings":[]},"space":{"batch_size":16,"epochs":3,"optimizer":"adamw","learning_rate":{"low":0.0001,"high":0.01,"log":true,"step":null},"weight_decay":0.01,"max_grad_norm":1.0,"warmup_fraction":0.1,"schedule":"cosine","decay_rate":0.9,"width":[8,16,100000000]},"starts":[{"width":8,"learning_rate":0.01},{"width":16,"learning_rate":0.01},{"width":8,"learning_rate":0.008},{"width":16,"learning_rate":0.008},{"width":8,"learning_rate":0.0001},{"width":100000000,"learning_rate":0.001},{"width":16,"learning_rate":0.009}],"inherited":[],"total_trials":7,"total_epochs":null,"watches_hangs":false,"began_in_optuna":false,"resumes":false,"is_stopped":false}');
INSERT INTO "hpsearch_studies" VALUES('1a4a9ad981854a24b55a61db23f3b6fb','{"format":4,"uuid":"1a4a9ad981854a24b55a61db23f3b6fb","folder":"objective-1a4a9ad9","workdir":"/PROJECT/hpsearch-work","config":{"name":"objective","trials":7,"timeout":null,"total_epochs":null,"seed":0,"metric":null,"direction":"minimize","sampler":"auto","pruner":"auto","task":null,"objective":"/PROJECT/user.py:objective","command":null,"command_folder":null,"metric_pattern":null,"precision":"auto","max_micro_batch":null,"split_steps":"auto","loader_workers":null,"examples_per_epoch":null,"validations_per_epoch":1,"patience":8,"keep_best":3,"checkpoint_interval":60.0,"hang_timeout":300.0,"lease":45.0,"tensorboard":false,"data":null,"params":{},"start":[{"x":0.4,"megabytes":1},{"x":0.3,"megabytes":1},{"x":0.5,"megabytes":1},{"x":0.6,"megabytes":1},{"x":2.0,"megabytes":1},{"x":0.0,"megabytes":4000},{"x":0.1,"megabytes":1}],"options":{},"slurm":{"workers":1,"partition":null,"gpus":"0","cpus":null,"memory":null,"time":null,"setup":[],"options":[]}},"description":{"parameters":{},"size_parameters":[],"training_parameters":[],"metric":"value","direction":"minimize","further_goals":{},"examples_per_epoch":null,"labels":[],"target":"class","target_facts":{},"alphabet":null,"data_fingerprint":"e3b0c44298fc1c14","sources":{"user.py":"fea615edfd843d89"},"packages":{"colorlog":"6.12.0","hpsearch":"0.1.0","numpy":"2.4.6","optuna":"5.1.0","packaging":"26.4","torch":"2.13.0+cpu"},"summary":"","warnings":[]},"space":{},"starts":[{"x":0.4,"megabytes":1},{"x":0.3,"megabytes":1},{"x":0.5,"megabytes":1},{"x":0.6,"megabytes":1},{"x":2.0,"megabytes":1},{"x":0.0,"megabytes":4000},{"x":0.1,"megabytes":1}],"inherited":[],"total_trials":7,"total_epochs":null,"watches_hangs":false,"began_in_optuna":false,"resumes":false,"is_stopped":false}');
INSERT INTO "hpsearch_studies" VALUES('f88c45a4628d43b09cfe301e8147ab36','{"format":4,"uuid":"f88c45a4628d43b09cfe301e8147ab36","folder":"cnn-f88c45a4","workdir":"/PROJECT/hpsearch-work","config":{"name":"cnn","trials":2,"timeout":null,"total_epochs":null,"seed":0,"metric":null,"direction":null,"sampler":"auto","pruner":"auto","task":null,"objective":null,"command":null,"command_folder":null,"metric_pattern":null,"precision":"fp32","max_micro_batch":null,"split_steps":"auto","loader_workers":null,"examples_per_epoch":null,"validations_per_epoch":1,"patience":8,"keep_best":3,"checkpoint_interval":60.0,"hang_timeout":300.0,"lease":45.0,"tensorboard":false,"data":{"sequence_column":null,"label_column":null,"id_column":null,"group_column":null,"split_column":null,"label_pattern":null,"group_pattern":null,"split_pattern":null,"labels":null,"encoding":null,"sheet":null,"rules":2,"train":"/PROJECT/reads.csv","validation":null,"test":null,"target":"auto","alphabet":"auto","max_length":null,"long_records":"crop","max_validation":50000,"class_weights":"none"},"params":{"filters":12,"kernel_size":5,"num_layers":2,"batch_size":16,"epochs":6},"start":[],"options":{},"slurm":{"workers":1,"partition":null,"gpus":"0","cpus":null,"memory":null,"time":null,"setup":[],"options":[]}},"description":{"parameters":{"batch_size":{"default":[8,16,32],"kind":"int","first":16,"words":["full"],"at_least":1.0,"above":null,"at_most":null,"below":null},"epochs":{"default":37,"kind":"int","first":37,"words":[],"at_least":1.0,"above":null,"at_most":null,"below":null},"optimizer":{"default":"muon","kind":"word","first":"muon","words":["adamw","adam","sgd","muon"],"at_least":null,"above":null,"at_most":null,"below":null},"learning_rate":{"default":{"low":0.002,"high":0.01,"log":true},"kind":"float","first":0.006,"words":[],"at_least":0.0,"above":null,"at_most":null,"below":null},"weight_decay":{"default":{"low":0.02,"high":0.3,"log":true},"kind":"float","first":0.1,"words":[],"at_least":0.0,"above":null,"at_most":null,"below":null},"max_grad_norm":{"default":1.0,"kind":"float","first":1.0,"words":[],"at_least":0.0,"above":null,"at_most":null,"below":null},"warmup_fraction":{"default":0.1,"kind":"float","first":0.1,"words":[],"at_least":0.0,"above":null,"at_most":1.0,"below":null},"schedule":{"default":"cosine","kind":"word","first":"cosine","words":["cosine","linear","exponential","constant"],"at_least":null,"above":null,"at_most":null,"below":null},"decay_rate":{"default":0.9,"kind":"float","first":0.9,"words":[],"at_least":null,"above":0.0,"at_most":1.0,"below":null},"filters":{"default":[],"kind":"int","first":12,"words":[],"at_least":1.0,"above":null,"at_most":null,"below":null},"kernel_size":{"default":[5,9,13],"kind":"int","first":9,"words":[],"at_least":1.0,"above":null,"at_most":null,"below":null},"num_layers":{"default":{"low":1,"high":3},"kind":"int","first":2,"words":[],"at_least":0.0,"above":null,"at_most":1000.0,"below":null},"dilation_rate":{"default":2,"kind":"int","first":2,"words":[],"at_least":1.0,"above":null,"at_most":null,"below":null},"first_dilated_layer":{"default":1,"kind":"int","first":1,"words":[],"at_least":0.0,"above":null,"at_most":null,"below":null},"bottleneck_factor":{"default":0.5,"kind":"float","first":0.5,"words":[],"at_least":null,"above":0.0,"at_most":null,"below":null},"pooling":{"default":["max","both"],"kind":"word","first":"max","words":["max","mean","both"],"at_least":null,"above":null,"at_most":null,"below":null},"dropout":{"default":{"low":0,"high":0.3},"kind":"float","first":0.1,"words":[],"at_least":0.0,"above":null,"at_most":null,"below":1.0},"mutation_rate":{"default":{"low":0,"high":0.15},"kind":"float","first":0.08,"words":[],"at_least":0.0,"above":null,"at_most":null,"below":1.0},"label_smoothing":{"default":0.1,"kind":"float","first":0.1,"words":[],"at_least":0.0,"above":null,"at_most":null,"below":1.0},"positions":{"default":0,"kind":"int","first":0,"words":[],"at_least":0.0,"above":null,"at_most":1000000.0,"below":null},"trim_start":{"default":0,"kind":"int","first":0,"words":[],"at_least":0.0,"above":null,"at_most":1000000000.0,"below":null},"trim_end":{"default":0,"kind":"int","first":0,"words":[],"at_least":0.0,"above":null,"at_most":1000000000.0,"below":null},"norm":{"default":"layer","kind":"word","first":"layer","words":["layer","batch"],"at_least":null,"above":null,"at_most":null,"below":null},"reverse_complement":{"default":[false,true],"kind":"bool","first":false,"words":[],"at_least":null,"above":null,"at_most":null,"below":null}},"size_parameters":["filters","kernel_size","num_layers","bottleneck_factor","norm","positions"],"training_parameters":["batch_size","epochs","optimizer","learning_rate","weight_decay","max_grad_norm","warmup_fraction","schedule","decay_rate"],"metric":"accuracy","direction":"maximize","further_goals":{},"examples_per_epoch":null,"labels":["alpha","beta","delta","gamma"],"target":"class","target_facts":{},"alphabet":"dna","data_fingerprint":"dd88ecdccc4d716f1d1a629e8a4a7ab3","sources":{},"packages":{"hpsearch":"0.1.0","numpy":"2.4.6","torch":"2.13.0+cpu"},"summary":"112 train, 32 validation, 16 test records; 4 classes; dna","warnings":[]},"space":{"batch_size":16,"epochs":6,"optimizer":"muon","learning_rate":{"low":0.002,"high":0.01,"log":true,"step":null},"weight_decay":{"low":0.02,"high":0.3,"log":true,"step":null},"max_grad_norm":1.0,"warmup_fraction":0.1,"schedule":"cosine","decay_rate":0.9,"filters":12,"kernel_size":5,"num_layers":2,"dilation_rate":2,"first_dilated_layer":1,"bottleneck_factor":0.5,"pooling":["max","both"],"dropout":{"low":0.0,"high":0.3,"log":false,"step":null},"mutation_rate":{"low":0.0,"high":0.15,"log":false,"step":null},"label_smoothing":0.1,"positions":0,"trim_start":0,"trim_end":0,"norm":"layer","reverse_complement":[false,true]},"starts":[],"inherited":[],"total_trials":2,"total_epochs":null,"watches_hangs":false,"began_in_optuna":false,"resumes":false,"is_stopped":false}');
INSERT INTO "hpsearch_studies" VALUES('746ba6bc5b0248419e46a0531c86be8e','{"format":4,"uuid":"746ba6bc5b0248419e46a0531c86be8e","folder":"signs-746ba6bc","workdir":"/PROJECT/hpsearch-work","config":{"name":"signs","trials":7,"timeout":null,"total_epochs":null,"seed":0,"metric":null,"direction":null,"sampler":"auto","pruner":"auto","task":"/PROJECT/hpsearch-work/code/signs-41946e81/c4545b3f220f09e1/task.pickle:Signs","objective":null,"command":null,"command_folder":null,"metric_pattern":null,"precision":"fp32","max_micro_batch":null,"split_steps":"auto","loader_workers":null,"examples_per_epoch":null,"validations_per_epoch":1,"patience":8,"keep_best":3,"checkpoint_interval":60.0,"hang_timeout":300.0,"lease":45.0,"tensorboard":false,"data":null,"params":{},"start":[],"options":{},"slurm":{"workers":1,"partition":null,"gpus":"0","cpus":null,"memory":null,"time":null,"setup":[],"options":[]}},"description":{"parameters":{"batch_size":{"default":16,"kind":"int","first":null,"words":["full"],"at_least":1.0,"above":null,"at_most":null,"below":null},"epochs":{"default":9,"kind":"int","first":null,"words":[],"at_least":1.0,"above":null,"at_most":null,"below":null},"optimizer":{"default":"adamw","kind":"word","first":"adamw","words":["adamw","adam","sgd","muon"],"at_least":null,"above":null,"at_most":null,"below":null},"learning_rate":{"default":{"low":0.0001,"high":0.01,"log":true},"kind":"float","first":0.001,"words":[],"at_least":0.0,"above":null,"at_most":null,"below":null},"weight_decay":{"default":{"low":0.0001,"high":0.3,"log":true},"kind":"float","first":0.01,"words":[],"at_least":0.0,"above":null,"at_most":null,"below":null},"max_grad_norm":{"default":1.0,"kind":"float","first":1.0,"words":[],"at_least":0.0,"above":null,"at_most":null,"below":null},"warmup_fraction":{"default":0.1,"kind":"float","first":0.1,"words":[],"at_least":0.0,"above":null,"at_most":1.0,"below":null},"schedule":{"default":"cosine","kind":"word","first":"cosine","words":["cosine","linear","exponential","constant"],"at_least":null,"above":null,"at_most":null,"below":null},"decay_rate":{"default":0.9,"kind":"float","first":0.9,"words":[],"at_least":null,"above":0.0,"at_most":1.0,"below":null}},"size_parameters":[],"training_parameters":["batch_size","epochs","optimizer","learning_rate","weight_decay","max_grad_norm","warmup_fraction","schedule","decay_rate"],"metric":"accuracy","direction":"maximize","further_goals":{},"examples_per_epoch":null,"labels":[],"target":"class","target_facts":{},"alphabet":null,"data_fingerprint":"e3b0c44298fc1c14","sources":{"torch":"c571042ec69a2343","nn":"c571042ec69a2343","Loss":"2cf21375c8b7e5af","csv":"c571042ec69a2343","Inputs":"a7e327d586f248ce","Signs":"318d6f0a0c0c1622"},"packages":{"cloudpickle":"3.1.3","filelock":"4.7.0","hpsearch":"0.1.0","numpy":"2.4.6","torch":"2.13.0+cpu"},"summary":"","warnings":[]},"space":{"batch_size":16,"epochs":9,"optimizer":"adamw","learning_rate":{"low":0.0001,"high":0.01,"log":true,"step":null},"weight_decay":{"low":0.0001,"high":0.3,"log":true,"step":null},"max_grad_norm":1.0,"warmup_fraction":0.1,"schedule":"cosine","decay_rate":0.9},"starts":[],"inherited":[],"total_trials":7,"total_epochs":null,"watches_hangs":false,"began_in_optuna":false,"resumes":false,"is_stopped":false}');
INSERT INTO "hpsearch_studies" VALUES('242c5dab418e4e349b056ed78e766002','{"format":4,"uuid":"242c5dab418e4e349b056ed78e766002","folder":"square-242c5dab","workdir":"/PROJECT/hpsearch-work","config":{"name":"square","trials":1,"timeout":null,"total_epochs":null,"seed":0,"metric":null,"direction":"minimize","sampler":"auto","pruner":"auto","task":null,"objective":"/PROJECT/hpsearch-work/code/square-cde368a9/b2566b6159cb25ab/objective.pickle:square","command":null,"command_folder":null,"metric_pattern":null,"precision":"auto","max_micro_batch":null,"split_steps":"auto","loader_workers":null,"examples_per_epoch":null,"validations_per_epoch":1,"patience":8,"keep_best":3,"checkpoint_interval":60.0,"hang_timeout":300.0,"lease":45.0,"tensorboard":false,"data":null,"params":{},"start":[],"options":{},"slurm":{"workers":1,"partition":null,"gpus":"0","cpus":null,"memory":null,"time":null,"setup":[],"options":[]}},"description":{"parameters":{},"size_parameters":[],"training_parameters":[],"metric":"value","direction":"minimize","further_goals":{},"examples_per_epoch":null,"labels":[],"target":"class","target_facts":{},"alphabet":null,"data_fingerprint":"e3b0c44298fc1c14","sources":{"square":"e110fc62252e66d0"},"packages":{"cloudpickle":"3.1.3","colorlog":"6.12.0","hpsearch":"0.1.0","numpy":"2.4.6","optuna":"5.1.0","packaging":"26.4","torch":"2.13.0+cpu"},"summary":"","warnings":[]},"space":{},"starts":[],"inherited":[],"total_trials":1,"total_epochs":null,"watches_hangs":false,"began_in_optuna":false,"resumes":false,"is_stopped":false}');
CREATE TABLE hpsearch_version (
	format INTEGER NOT NULL, 
	PRIMARY KEY (format)
);
INSERT INTO "hpsearch_version" VALUES(1);
CREATE TABLE hpsearch_workers (
	id VARCHAR(32) NOT NULL, 
	study VARCHAR(32) NOT NULL, 
	host TEXT NOT NULL, 
	pid_space TEXT NOT NULL, 
	pid INTEGER NOT NULL, 
	device TEXT NOT NULL, 
	capacity BIGINT NOT NULL, 
	trial INTEGER, 
	activity TEXT NOT NULL, 
	seen DOUBLE NOT NULL, 
	stop BOOLEAN NOT NULL, 
	PRIMARY KEY (id)
);
CREATE TABLE studies (
	study_id INTEGER NOT NULL, 
	study_name VARCHAR(512) NOT NULL, 
	PRIMARY KEY (study_id)
);
INSERT INTO "studies" VALUES(1,'task');
INSERT INTO "studies" VALUES(2,'objective');
INSERT INTO "studies" VALUES(3,'cnn');
INSERT INTO "studies" VALUES(4,'signs');
INSERT INTO "studies" VALUES(5,'square');
CREATE TABLE study_directions (
	study_direction_id INTEGER NOT NULL, 
	direction VARCHAR(8) NOT NULL, 
	study_id INTEGER NOT NULL, 
	objective INTEGER NOT NULL, 
	PRIMARY KEY (study_direction_id), 
	UNIQUE (study_id, objective), 
	FOREIGN KEY(study_id) REFERENCES studies (study_id)
);
INSERT INTO "study_directions" VALUES(1,'MAXIMIZE',1,0);
INSERT INTO "study_directions" VALUES(2,'MINIMIZE',2,0);
INSERT INTO "study_directions" VALUES(3,'MAXIMIZE',3,0);
INSERT INTO "study_directions" VALUES(4,'MAXIMIZE',4,0);
INSERT INTO "study_directions" VALUES(5,'MINIMIZE',5,0);
CREATE TABLE study_system_attributes (
	study_system_attribute_id INTEGER NOT NULL, 
	study_id INTEGER, 
	"key" VARCHAR(512), 
	value_json TEXT, 
	PRIMARY KEY (study_system_attribute_id), 
	UNIQUE (study_id, "key"), 
	FOREIGN KEY(study_id) REFERENCES studies (study_id)
);
INSERT INTO "study_system_attributes" VALUES(1,1,'study:metric_names','["accuracy"]');
INSERT INTO "study_system_attributes" VALUES(2,2,'study:metric_names','["value"]');
INSERT INTO "study_system_attributes" VALUES(3,3,'study:metric_names','["accuracy"]');
INSERT INTO "study_system_attributes" VALUES(4,4,'study:metric_names','["accuracy"]');
INSERT INTO "study_system_attributes" VALUES(5,5,'study:metric_names','["value"]');
CREATE TABLE study_user_attributes (
	study_user_attribute_id INTEGER NOT NULL, 
	study_id INTEGER, 
	"key" VARCHAR(512), 
	value_json TEXT, 
	PRIMARY KEY (study_user_attribute_id), 
	UNIQUE (study_id, "key"), 
	FOREIGN KEY(study_id) REFERENCES studies (study_id)
);
INSERT INTO "study_user_attributes" VALUES(1,1,'metric','"accuracy"');
INSERT INTO "study_user_attributes" VALUES(2,1,'labels','[]');
INSERT INTO "study_user_attributes" VALUES(3,1,'fixed_params','{"batch_size": 16, "epochs": 3, "optimizer": "adamw", "weight_decay": 0.01, "max_grad_norm": 1.0, "warmup_fraction": 0.1, "schedule": "cosine", "decay_rate": 0.9}');
INSERT INTO "study_user_attributes" VALUES(4,1,'hpsearch_uuid','"6758ce28aed74c1e8bcecfc3826fc228"');
INSERT INTO "study_user_attributes" VALUES(5,2,'metric','"value"');
INSERT INTO "study_user_attributes" VALUES(6,2,'labels','[]');
INSERT INTO "study_user_attributes" VALUES(7,2,'fixed_params','{}');
INSERT INTO "study_user_attributes" VALUES(8,2,'hpsearch_uuid','"1a4a9ad981854a24b55a61db23f3b6fb"');
INSERT INTO "study_user_attributes" VALUES(9,3,'metric','"accuracy"');
INSERT INTO "study_user_attributes" VALUES(10,3,'labels','["alpha", "beta", "delta", "gamma"]');
INSERT INTO "study_user_attributes" VALUES(11,3,'fixed_params','{"batch_size": 16, "epochs": 6, "optimizer": "muon", "max_grad_norm": 1.0, "warmup_fraction": 0.1, "schedule": "cosine", "decay_rate": 0.9, "filters": 12, "kernel_size": 5, "num_layers": 2, "dilation_rate": 2, "first_dilated_layer": 1, "bottleneck_factor": 0.5, "label_smoothing": 0.1, "positions": 0, "trim_start": 0, "trim_end": 0, "norm": "layer"}');
INSERT INTO "study_user_attributes" VALUES(12,3,'hpsearch_uuid','"f88c45a4628d43b09cfe301e8147ab36"');
INSERT INTO "study_user_attributes" VALUES(13,4,'metric','"accuracy"');
INSERT INTO "study_user_attributes" VALUES(14,4,'labels','[]');
INSERT INTO "study_user_attributes" VALUES(15,4,'fixed_params','{"batch_size": 16, "epochs": 9, "optimizer": "adamw", "max_grad_norm": 1.0, "warmup_fraction": 0.1, "schedule": "cosine", "decay_rate": 0.9}');
INSERT INTO "study_user_attributes" VALUES(16,4,'hpsearch_uuid','"746ba6bc5b0248419e46a0531c86be8e"');
INSERT INTO "study_user_attributes" VALUES(17,5,'metric','"value"');
INSERT INTO "study_user_attributes" VALUES(18,5,'labels','[]');
INSERT INTO "study_user_attributes" VALUES(19,5,'fixed_params','{}');
INSERT INTO "study_user_attributes" VALUES(20,5,'hpsearch_uuid','"242c5dab418e4e349b056ed78e766002"');
CREATE TABLE trial_heartbeats (
	trial_heartbeat_id INTEGER NOT NULL, 
	trial_id INTEGER NOT NULL, 
	heartbeat DATETIME NOT NULL, 
	PRIMARY KEY (trial_heartbeat_id), 
	UNIQUE (trial_id), 
	FOREIGN KEY(trial_id) REFERENCES trials (trial_id)
);
CREATE TABLE trial_intermediate_values (
	trial_intermediate_value_id INTEGER NOT NULL, 
	trial_id INTEGER NOT NULL, 
	step INTEGER NOT NULL, 
	intermediate_value FLOAT, 
	intermediate_value_type VARCHAR(7) NOT NULL, 
	PRIMARY KEY (trial_intermediate_value_id), 
	UNIQUE (trial_id, step), 
	FOREIGN KEY(trial_id) REFERENCES trials (trial_id)
);
INSERT INTO "trial_intermediate_values" VALUES(1,1,1,0.875,'FINITE');
INSERT INTO "trial_intermediate_values" VALUES(2,1,2,0.96875,'FINITE');
INSERT INTO "trial_intermediate_values" VALUES(3,1,3,0.96875,'FINITE');
INSERT INTO "trial_intermediate_values" VALUES(4,2,1,0.6875,'FINITE');
INSERT INTO "trial_intermediate_values" VALUES(5,2,2,0.78125,'FINITE');
INSERT INTO "trial_intermediate_values" VALUES(6,2,3,0.8125,'FINITE');
INSERT INTO "trial_intermediate_values" VALUES(7,3,1,0.75,'FINITE');
INSERT INTO "trial_intermediate_values" VALUES(8,3,2,0.84375,'FINITE');
INSERT INTO "trial_intermediate_values" VALUES(9,3,3,0.84375,'FINITE');
INSERT INTO "trial_intermediate_values" VALUES(10,4,1,0.5625,'FINITE');
INSERT INTO "trial_intermediate_values" VALUES(11,4,2,0.65625,'FINITE');
INSERT INTO "trial_intermediate_values" VALUES(12,4,3,0.6875,'FINITE');
INSERT INTO "trial_intermediate_values" VALUES(13,5,1,0.375,'FINITE');
INSERT INTO "trial_intermediate_values" VALUES(14,5,2,0.375,'FINITE');
INSERT INTO "trial_intermediate_values" VALUES(15,5,3,0.375,'FINITE');
INSERT INTO "trial_intermediate_values" VALUES(16,7,1,0.8125,'FINITE');
INSERT INTO "trial_intermediate_values" VALUES(17,8,0,1.1600000000000001421e+00,'FINITE');
INSERT INTO "trial_intermediate_values" VALUES(18,8,1,0.66,'FINITE');
INSERT INTO "trial_intermediate_values" VALUES(19,8,2,4.93333333333333345915e-01,'FINITE');
INSERT INTO "trial_intermediate_values" VALUES(20,9,0,1.09,'FINITE');
INSERT INTO "trial_intermediate_values" VALUES(21,9,1,0.59,'FINITE');
INSERT INTO "trial_intermediate_values" VALUES(22,9,2,4.23333333333333339254e-01,'FINITE');
INSERT INTO "trial_intermediate_values" VALUES(23,10,0,1.25,'FINITE');
INSERT INTO "trial_intermediate_values" VALUES(24,10,1,0.75,'FINITE');
INSERT INTO "trial_intermediate_values" VALUES(25,10,2,5.83333333333333259318e-01,'FINITE');
INSERT INTO "trial_intermediate_values" VALUES(26,11,0,1.35999999999999987565e+00,'FINITE');
INSERT INTO "trial_intermediate_values" VALUES(27,11,1,0.86,'FINITE');
INSERT INTO "trial_intermediate_values" VALUES(28,11,2,6.93333333333333357018e-01,'FINITE');
INSERT INTO "trial_intermediate_values" VALUES(29,12,0,5.0,'FINITE');
INSERT INTO "trial_intermediate_values" VALUES(30,12,1,4.5,'FINITE');
INSERT INTO "trial_intermediate_values" VALUES(31,12,2,4.33333333333333303727e+00,'FINITE');
INSERT INTO "trial_intermediate_values" VALUES(32,14,0,1.01,'FINITE');
INSERT INTO "trial_intermediate_values" VALUES(33,15,1,0.34375,'FINITE');
INSERT INTO "trial_intermediate_values" VALUES(34,15,2,0.53125,'FINITE');
INSERT INTO "trial_intermediate_values" VALUES(35,15,3,0.625,'FINITE');
INSERT INTO "trial_intermediate_values" VALUES(36,15,4,0.75,'FINITE');
INSERT INTO "trial_intermediate_values" VALUES(37,15,5,0.78125,'FINITE');
INSERT INTO "trial_intermediate_values" VALUES(38,15,6,0.78125,'FINITE');
INSERT INTO "trial_intermediate_values" VALUES(39,16,1,0.28125,'FINITE');
INSERT INTO "trial_intermediate_values" VALUES(40,16,2,0.34375,'FINITE');
INSERT INTO "trial_intermediate_values" VALUES(41,16,3,0.375,'FINITE');
INSERT INTO "trial_intermediate_values" VALUES(42,16,4,0.625,'FINITE');
INSERT INTO "trial_intermediate_values" VALUES(43,16,5,0.625,'FINITE');
INSERT INTO "trial_intermediate_values" VALUES(44,16,6,0.71875,'FINITE');
INSERT INTO "trial_intermediate_values" VALUES(45,17,1,0.78125,'FINITE');
INSERT INTO "trial_intermediate_values" VALUES(46,17,2,0.78125,'FINITE');
INSERT INTO "trial_intermediate_values" VALUES(47,17,3,0.8125,'FINITE');
INSERT INTO "trial_intermediate_values" VALUES(48,17,4,0.8125,'FINITE');
INSERT INTO "trial_intermediate_values" VALUES(49,17,5,0.8125,'FINITE');
INSERT INTO "trial_intermediate_values" VALUES(50,17,6,0.8125,'FINITE');
INSERT INTO "trial_intermediate_values" VALUES(51,17,7,0.8125,'FINITE');
INSERT INTO "trial_intermediate_values" VALUES(52,17,8,0.8125,'FINITE');
INSERT INTO "trial_intermediate_values" VALUES(53,17,9,0.8125,'FINITE');
INSERT INTO "trial_intermediate_values" VALUES(54,18,1,0.5,'FINITE');
INSERT INTO "trial_intermediate_values" VALUES(55,19,1,0.59375,'FINITE');
INSERT INTO "trial_intermediate_values" VALUES(56,20,1,0.71875,'FINITE');
INSERT INTO "trial_intermediate_values" VALUES(57,20,2,0.71875,'FINITE');
INSERT INTO "trial_intermediate_values" VALUES(58,20,3,0.71875,'FINITE');
INSERT INTO "trial_intermediate_values" VALUES(59,21,1,0.40625,'FINITE');
INSERT INTO "trial_intermediate_values" VALUES(60,22,1,0.34375,'FINITE');
INSERT INTO "trial_intermediate_values" VALUES(61,19,2,0.59375,'FINITE');
INSERT INTO "trial_intermediate_values" VALUES(62,19,3,0.59375,'FINITE');
INSERT INTO "trial_intermediate_values" VALUES(63,23,1,0.5,'FINITE');
INSERT INTO "trial_intermediate_values" VALUES(64,23,2,0.5,'FINITE');
INSERT INTO "trial_intermediate_values" VALUES(65,23,3,0.5,'FINITE');
INSERT INTO "trial_intermediate_values" VALUES(66,18,2,0.5,'FINITE');
INSERT INTO "trial_intermediate_values" VALUES(67,18,3,0.5,'FINITE');
INSERT INTO "trial_intermediate_values" VALUES(68,21,2,0.40625,'FINITE');
INSERT INTO "trial_intermediate_values" VALUES(69,21,3,0.40625,'FINITE');
INSERT INTO "trial_intermediate_values" VALUES(70,21,4,0.4375,'FINITE');
INSERT INTO "trial_intermediate_values" VALUES(71,21,5,0.4375,'FINITE');
INSERT INTO "trial_intermediate_values" VALUES(72,21,6,0.4375,'FINITE');
INSERT INTO "trial_intermediate_values" VALUES(73,21,7,0.4375,'FINITE');
INSERT INTO "trial_intermediate_values" VALUES(74,21,8,0.4375,'FINITE');
INSERT INTO "trial_intermediate_values" VALUES(75,21,9,0.4375,'FINITE');
INSERT INTO "trial_intermediate_values" VALUES(76,20,4,0.75,'FINITE');
INSERT INTO "trial_intermediate_values" VALUES(77,20,5,0.75,'FINITE');
INSERT INTO "trial_intermediate_values" VALUES(78,20,6,0.75,'FINITE');
INSERT INTO "trial_intermediate_values" VALUES(79,20,7,0.75,'FINITE');
INSERT INTO "trial_intermediate_values" VALUES(80,20,8,0.75,'FINITE');
INSERT INTO "trial_intermediate_values" VALUES(81,20,9,0.75,'FINITE');
INSERT INTO "trial_intermediate_values" VALUES(82,19,4,0.59375,'FINITE');
INSERT INTO "trial_intermediate_values" VALUES(83,19,5,0.59375,'FINITE');
INSERT INTO "trial_intermediate_values" VALUES(84,19,6,0.59375,'FINITE');
INSERT INTO "trial_intermediate_values" VALUES(85,19,7,0.59375,'FINITE');
INSERT INTO "trial_intermediate_values" VALUES(86,19,8,0.59375,'FINITE');
INSERT INTO "trial_intermediate_values" VALUES(87,19,9,0.59375,'FINITE');
INSERT INTO "trial_intermediate_values" VALUES(88,18,4,0.5,'FINITE');
INSERT INTO "trial_intermediate_values" VALUES(89,18,5,0.5,'FINITE');
INSERT INTO "trial_intermediate_values" VALUES(90,18,6,0.5,'FINITE');
INSERT INTO "trial_intermediate_values" VALUES(91,18,7,0.53125,'FINITE');
INSERT INTO "trial_intermediate_values" VALUES(92,18,8,0.53125,'FINITE');
INSERT INTO "trial_intermediate_values" VALUES(93,18,9,0.53125,'FINITE');
INSERT INTO "trial_intermediate_values" VALUES(94,23,4,0.5,'FINITE');
INSERT INTO "trial_intermediate_values" VALUES(95,23,5,0.53125,'FINITE');
INSERT INTO "trial_intermediate_values" VALUES(96,23,6,0.53125,'FINITE');
INSERT INTO "trial_intermediate_values" VALUES(97,23,7,0.53125,'FINITE');
INSERT INTO "trial_intermediate_values" VALUES(98,23,8,0.53125,'FINITE');
INSERT INTO "trial_intermediate_values" VALUES(99,23,9,0.53125,'FINITE');
CREATE TABLE trial_params (
	param_id INTEGER NOT NULL, 
	trial_id INTEGER, 
	param_name VARCHAR(512), 
	param_value FLOAT, 
	distribution_json TEXT, 
	PRIMARY KEY (param_id), 
	UNIQUE (trial_id, param_name), 
	FOREIGN KEY(trial_id) REFERENCES trials (trial_id)
);
INSERT INTO "trial_params" VALUES(1,1,'learning_rate',0.01,'{"name": "FloatDistribution", "attributes": {"step": null, "low": 0.0001, "high": 0.01, "log": true}}');
INSERT INTO "trial_params" VALUES(2,1,'width',0.0,'{"name": "CategoricalDistribution", "attributes": {"choices": [8, 16, 100000000]}}');
INSERT INTO "trial_params" VALUES(3,2,'learning_rate',0.01,'{"name": "FloatDistribution", "attributes": {"step": null, "low": 0.0001, "high": 0.01, "log": true}}');
INSERT INTO "trial_params" VALUES(4,2,'width',1.0,'{"name": "CategoricalDistribution", "attributes": {"choices": [8, 16, 100000000]}}');
INSERT INTO "trial_params" VALUES(5,3,'learning_rate',0.008,'{"name": "FloatDistribution", "attributes": {"step": null, "low": 0.0001, "high": 0.01, "log": true}}');
INSERT INTO "trial_params" VALUES(6,3,'width',0.0,'{"name": "CategoricalDistribution", "attributes": {"choices": [8, 16, 100000000]}}');
INSERT INTO "trial_params" VALUES(7,4,'learning_rate',0.008,'{"name": "FloatDistribution", "attributes": {"step": null, "low": 0.0001, "high": 0.01, "log": true}}');
INSERT INTO "trial_params" VALUES(8,4,'width',1.0,'{"name": "CategoricalDistribution", "attributes": {"choices": [8, 16, 100000000]}}');
INSERT INTO "trial_params" VALUES(9,5,'learning_rate',0.0001,'{"name": "FloatDistribution", "attributes": {"step": null, "low": 0.0001, "high": 0.01, "log": true}}');
INSERT INTO "trial_params" VALUES(10,5,'width',0.0,'{"name": "CategoricalDistribution", "attributes": {"choices": [8, 16, 100000000]}}');
INSERT INTO "trial_params" VALUES(11,6,'learning_rate',0.001,'{"name": "FloatDistribution", "attributes": {"step": null, "low": 0.0001, "high": 0.01, "log": true}}');
INSERT INTO "trial_params" VALUES(12,6,'width',2.0,'{"name": "CategoricalDistribution", "attributes": {"choices": [8, 16, 100000000]}}');
INSERT INTO "trial_params" VALUES(13,7,'learning_rate',0.009,'{"name": "FloatDistribution", "attributes": {"step": null, "low": 0.0001, "high": 0.01, "log": true}}');
INSERT INTO "trial_params" VALUES(14,7,'width',1.0,'{"name": "CategoricalDistribution", "attributes": {"choices": [8, 16, 100000000]}}');
INSERT INTO "trial_params" VALUES(15,8,'x',0.4,'{"name": "FloatDistribution", "attributes": {"step": null, "low": -2.0, "high": 2.0, "log": false}}');
INSERT INTO "trial_params" VALUES(16,8,'megabytes',0.0,'{"name": "CategoricalDistribution", "attributes": {"choices": [1, 4000]}}');
INSERT INTO "trial_params" VALUES(17,9,'x',0.3,'{"name": "FloatDistribution", "attributes": {"step": null, "low": -2.0, "high": 2.0, "log": false}}');
INSERT INTO "trial_params" VALUES(18,9,'megabytes',0.0,'{"name": "CategoricalDistribution", "attributes": {"choices": [1, 4000]}}');
INSERT INTO "trial_params" VALUES(19,10,'x',0.5,'{"name": "FloatDistribution", "attributes": {"step": null, "low": -2.0, "high": 2.0, "log": false}}');
INSERT INTO "trial_params" VALUES(20,10,'megabytes',0.0,'{"name": "CategoricalDistribution", "attributes": {"choices": [1, 4000]}}');
INSERT INTO "trial_params" VALUES(21,11,'x',0.6,'{"name": "FloatDistribution", "attributes": {"step": null, "low": -2.0, "high": 2.0, "log": false}}');
INSERT INTO "trial_params" VALUES(22,11,'megabytes',0.0,'{"name": "CategoricalDistribution", "attributes": {"choices": [1, 4000]}}');
INSERT INTO "trial_params" VALUES(23,12,'x',2.0,'{"name": "FloatDistribution", "attributes": {"step": null, "low": -2.0, "high": 2.0, "log": false}}');
INSERT INTO "trial_params" VALUES(24,12,'megabytes',0.0,'{"name": "CategoricalDistribution", "attributes": {"choices": [1, 4000]}}');
INSERT INTO "trial_params" VALUES(25,13,'x',0.0,'{"name": "FloatDistribution", "attributes": {"step": null, "low": -2.0, "high": 2.0, "log": false}}');
INSERT INTO "trial_params" VALUES(26,13,'megabytes',1.0,'{"name": "CategoricalDistribution", "attributes": {"choices": [1, 4000]}}');
INSERT INTO "trial_params" VALUES(27,14,'x',0.1,'{"name": "FloatDistribution", "attributes": {"step": null, "low": -2.0, "high": 2.0, "log": false}}');
INSERT INTO "trial_params" VALUES(28,14,'megabytes',0.0,'{"name": "CategoricalDistribution", "attributes": {"choices": [1, 4000]}}');
INSERT INTO "trial_params" VALUES(29,15,'learning_rate',0.006,'{"name": "FloatDistribution", "attributes": {"step": null, "low": 0.002, "high": 0.01, "log": true}}');
INSERT INTO "trial_params" VALUES(30,15,'weight_decay',0.1,'{"name": "FloatDistribution", "attributes": {"step": null, "low": 0.02, "high": 0.3, "log": true}}');
INSERT INTO "trial_params" VALUES(31,15,'pooling',0.0,'{"name": "CategoricalDistribution", "attributes": {"choices": ["max", "both"]}}');
INSERT INTO "trial_params" VALUES(32,15,'dropout',0.1,'{"name": "FloatDistribution", "attributes": {"step": null, "low": 0.0, "high": 0.3, "log": false}}');
INSERT INTO "trial_params" VALUES(33,15,'mutation_rate',0.08,'{"name": "FloatDistribution", "attributes": {"step": null, "low": 0.0, "high": 0.15, "log": false}}');
INSERT INTO "trial_params" VALUES(34,15,'reverse_complement',0.0,'{"name": "CategoricalDistribution", "attributes": {"choices": [false, true]}}');
INSERT INTO "trial_params" VALUES(35,16,'learning_rate',8.04442867579381604148e-03,'{"name": "FloatDistribution", "attributes": {"step": null, "low": 0.002, "high": 0.01, "log": true}}');
INSERT INTO "trial_params" VALUES(36,16,'weight_decay',1.71614844011480582874e-01,'{"name": "FloatDistribution", "attributes": {"step": null, "low": 0.02, "high": 0.3, "log": true}}');
INSERT INTO "trial_params" VALUES(37,16,'pooling',1.0,'{"name": "CategoricalDistribution", "attributes": {"choices": ["max", "both"]}}');
INSERT INTO "trial_params" VALUES(38,16,'dropout',7.26442734934417827519e-02,'{"name": "FloatDistribution", "attributes": {"step": null, "low": 0.0, "high": 0.3, "log": false}}');
INSERT INTO "trial_params" VALUES(39,16,'mutation_rate',1.3037620474084293809e-01,'{"name": "FloatDistribution", "attributes": {"step": null, "low": 0.0, "high": 0.15, "log": false}}');
INSERT INTO "trial_params" VALUES(40,16,'reverse_complement',0.0,'{"name": "CategoricalDistribution", "attributes": {"choices": [false, true]}}');
INSERT INTO "trial_params" VALUES(41,17,'learning_rate',0.001,'{"name": "FloatDistribution", "attributes": {"step": null, "low": 0.0001, "high": 0.01, "log": true}}');
INSERT INTO "trial_params" VALUES(42,17,'weight_decay',0.01,'{"name": "FloatDistribution", "attributes": {"step": null, "low": 0.0001, "high": 0.3, "log": true}}');
INSERT INTO "trial_params" VALUES(43,18,'learning_rate',1.84299779459131600305e-03,'{"name": "FloatDistribution", "attributes": {"step": null, "low": 0.0001, "high": 0.01, "log": true}}');
INSERT INTO "trial_params" VALUES(44,18,'weight_decay',1.58948093582241649357e-02,'{"name": "FloatDistribution", "attributes": {"step": null, "low": 0.0001, "high": 0.3, "log": true}}');
INSERT INTO "trial_params" VALUES(45,19,'learning_rate',1.88811887535282808174e-04,'{"name": "FloatDistribution", "attributes": {"step": null, "low": 0.0001, "high": 0.01, "log": true}}');
INSERT INTO "trial_params" VALUES(46,19,'weight_decay',3.75306701163257436584e-03,'{"name": "FloatDistribution", "attributes": {"step": null, "low": 0.0001, "high": 0.3, "log": true}}');
INSERT INTO "trial_params" VALUES(47,20,'learning_rate',2.8071084753439352194e-03,'{"name": "FloatDistribution", "attributes": {"step": null, "low": 0.0001, "high": 0.01, "log": true}}');
INSERT INTO "trial_params" VALUES(48,20,'weight_decay',2.10484164456039169605e-03,'{"name": "FloatDistribution", "attributes": {"step": null, "low": 0.0001, "high": 0.3, "log": true}}');
INSERT INTO "trial_params" VALUES(49,21,'learning_rate',2.24804452186837429306e-03,'{"name": "FloatDistribution", "attributes": {"step": null, "low": 0.0001, "high": 0.01, "log": true}}');
INSERT INTO "trial_params" VALUES(50,21,'weight_decay',1.46335870563758050494e-02,'{"name": "FloatDistribution", "attributes": {"step": null, "low": 0.0001, "high": 0.3, "log": true}}');
INSERT INTO "trial_params" VALUES(51,22,'learning_rate',5.38401537024164379176e-04,'{"name": "FloatDistribution", "attributes": {"step": null, "low": 0.0001, "high": 0.01, "log": true}}');
INSERT INTO "trial_params" VALUES(52,22,'weight_decay',8.73987387341676885688e-02,'{"name": "FloatDistribution", "attributes": {"step": null, "low": 0.0001, "high": 0.3, "log": true}}');
INSERT INTO "trial_params" VALUES(53,23,'learning_rate',2.11450263896429367649e-03,'{"name": "FloatDistribution", "attributes": {"step": null, "low": 0.0001, "high": 0.01, "log": true}}');
INSERT INTO "trial_params" VALUES(54,23,'weight_decay',2.65876403978869467557e-04,'{"name": "FloatDistribution", "attributes": {"step": null, "low": 0.0001, "high": 0.3, "log": true}}');
INSERT INTO "trial_params" VALUES(55,24,'x',6.29729139567255735698e-01,'{"name": "FloatDistribution", "attributes": {"step": null, "low": -1.0, "high": 1.0, "log": false}}');
CREATE TABLE trial_system_attributes (
	trial_system_attribute_id INTEGER NOT NULL, 
	trial_id INTEGER, 
	"key" VARCHAR(512), 
	value_json TEXT, 
	PRIMARY KEY (trial_system_attribute_id), 
	UNIQUE (trial_id, "key"), 
	FOREIGN KEY(trial_id) REFERENCES trials (trial_id)
);
INSERT INTO "trial_system_attributes" VALUES(1,1,'fixed_params','{"width": 8, "learning_rate": 0.01}');
INSERT INTO "trial_system_attributes" VALUES(2,1,'hpsearch:start','"{\"learning_rate\": 0.01, \"width\": 8}"');
INSERT INTO "trial_system_attributes" VALUES(3,1,'hpsearch:start_seconds','0.863');
INSERT INTO "trial_system_attributes" VALUES(4,1,'hpsearch:story','["Probe: the worst micro-batch, 16 examples, fits in 200 MB (1 attempt)."]');
INSERT INTO "trial_system_attributes" VALUES(5,1,'hpsearch:probe','{"setting": "cpu 209715200 fp32", "fits": 16, "fails": null}');
INSERT INTO "trial_system_attributes" VALUES(6,1,'hpsearch:confusion','[[0, 0, 16], [0, 1, 1], [1, 1, 15]]');
INSERT INTO "trial_system_attributes" VALUES(7,1,'hpsearch:pace','{"done": 3, "length": 3, "step_seconds": 0.3012}');
INSERT INTO "trial_system_attributes" VALUES(8,1,'hpsearch:logged:1','{"learning_rate": 0.009206267664155906, "train_loss": 0.6575619727373123, "val_loss": 0.5998431444168091, "accuracy": 0.875, "f1_macro": 0.875, "mcc": 0.7568627450980392, "auroc": 0.9647058823529412}');
INSERT INTO "trial_system_attributes" VALUES(9,1,'hpsearch:logged:2','{"learning_rate": 0.004288425808633574, "train_loss": 0.6116925477981567, "val_loss": 0.5557471513748169, "accuracy": 0.96875, "f1_macro": 0.9687194525904204, "mcc": 0.9393364366277243, "auroc": 0.9921568627450981}');
INSERT INTO "trial_system_attributes" VALUES(10,1,'hpsearch:logged:3','{"learning_rate": 0.00020253513192751316, "train_loss": 0.5879950225353241, "val_loss": 0.5460321605205536, "accuracy": 0.96875, "f1_macro": 0.9687194525904204, "mcc": 0.9393364366277243, "auroc": 0.9921568627450981}');
INSERT INTO "trial_system_attributes" VALUES(11,2,'fixed_params','{"width": 16, "learning_rate": 0.01}');
INSERT INTO "trial_system_attributes" VALUES(12,2,'hpsearch:start','"{\"learning_rate\": 0.01, \"width\": 16}"');
INSERT INTO "trial_system_attributes" VALUES(13,2,'hpsearch:start_seconds','1.031');
INSERT INTO "trial_system_attributes" VALUES(14,2,'hpsearch:story','["Probe: the worst micro-batch, 16 examples, fits in 200 MB (1 attempt)."]');
INSERT INTO "trial_system_attributes" VALUES(15,2,'hpsearch:probe','{"setting": "cpu 209715200 fp32", "fits": 16, "fails": null}');
INSERT INTO "trial_system_attributes" VALUES(16,2,'hpsearch:confusion','[[0, 0, 14], [0, 1, 3], [1, 0, 3], [1, 1, 12]]');
INSERT INTO "trial_system_attributes" VALUES(17,2,'hpsearch:pace','{"done": 3, "length": 3, "step_seconds": 0.2908}');
INSERT INTO "trial_system_attributes" VALUES(18,2,'hpsearch:logged:1','{"learning_rate": 0.009206267664155906, "train_loss": 0.737663134932518, "val_loss": 0.6025145351886749, "accuracy": 0.6875, "f1_macro": 0.6875, "mcc": 0.3803921568627451, "auroc": 0.7686274509803922}');
INSERT INTO "trial_system_attributes" VALUES(19,2,'hpsearch:logged:2','{"learning_rate": 0.004288425808633574, "train_loss": 0.6429416090250015, "val_loss": 0.5405945777893066, "accuracy": 0.78125, "f1_macro": 0.7810361681329423, "mcc": 0.5636018619766345, "auroc": 0.8666666666666667}');
INSERT INTO "trial_system_attributes" VALUES(20,2,'hpsearch:logged:3','{"learning_rate": 0.00020253513192751316, "train_loss": 0.60226871073246, "val_loss": 0.527593582868576, "accuracy": 0.8125, "f1_macro": 0.8117647058823529, "mcc": 0.6235294117647059, "auroc": 0.8901960784313725}');
INSERT INTO "trial_system_attributes" VALUES(21,3,'fixed_params','{"width": 8, "learning_rate": 0.008}');
INSERT INTO "trial_system_attributes" VALUES(22,3,'hpsearch:start','"{\"learning_rate\": 0.008, \"width\": 8}"');
INSERT INTO "trial_system_attributes" VALUES(23,3,'hpsearch:start_seconds','0.966');
INSERT INTO "trial_system_attributes" VALUES(24,3,'hpsearch:story','["Probe: the worst micro-batch, 16 examples, fits in 200 MB (1 attempt)."]');
INSERT INTO "trial_system_attributes" VALUES(25,3,'hpsearch:probe','{"setting": "cpu 209715200 fp32", "fits": 16, "fails": null}');
INSERT INTO "trial_system_attributes" VALUES(26,3,'hpsearch:confusion','[[0, 0, 13], [0, 1, 4], [1, 0, 1], [1, 1, 14]]');
INSERT INTO "trial_system_attributes" VALUES(27,3,'hpsearch:pace','{"done": 3, "length": 3, "step_seconds": 0.3086}');
INSERT INTO "trial_system_attributes" VALUES(28,3,'hpsearch:logged:1','{"learning_rate": 0.007365014131324725, "train_loss": 0.6850726306438446, "val_loss": 0.6411650478839874, "accuracy": 0.75, "f1_macro": 0.7490196078431373, "mcc": 0.5219786367558533, "auroc": 0.7764705882352941}');
INSERT INTO "trial_system_attributes" VALUES(29,3,'hpsearch:logged:2','{"learning_rate": 0.00343074064690686, "train_loss": 0.6235353648662567, "val_loss": 0.5919514298439026, "accuracy": 0.84375, "f1_macro": 0.8435972629521017, "mcc": 0.7021819180245404, "auroc": 0.9254901960784314}');
INSERT INTO "trial_system_attributes" VALUES(30,3,'hpsearch:logged:3','{"learning_rate": 0.00016202810554201053, "train_loss": 0.5986753404140472, "val_loss": 0.581768810749054, "accuracy": 0.84375, "f1_macro": 0.8435972629521017, "mcc": 0.7021819180245404, "auroc": 0.9450980392156862}');
INSERT INTO "trial_system_attributes" VALUES(31,4,'fixed_params','{"width": 16, "learning_rate": 0.008}');
INSERT INTO "trial_system_attributes" VALUES(32,4,'hpsearch:start','"{\"learning_rate\": 0.008, \"width\": 16}"');
INSERT INTO "trial_system_attributes" VALUES(33,4,'hpsearch:start_seconds','0.978');
INSERT INTO "trial_system_attributes" VALUES(34,4,'hpsearch:story','["Probe: the worst micro-batch, 16 examples, fits in 200 MB (1 attempt)."]');
INSERT INTO "trial_system_attributes" VALUES(35,4,'hpsearch:probe','{"setting": "cpu 209715200 fp32", "fits": 16, "fails": null}');
INSERT INTO "trial_system_attributes" VALUES(36,4,'hpsearch:confusion','[[0, 0, 13], [0, 1, 4], [1, 0, 6], [1, 1, 9]]');
INSERT INTO "trial_system_attributes" VALUES(37,4,'hpsearch:pace','{"done": 3, "length": 3, "step_seconds": 0.2666}');
INSERT INTO "trial_system_attributes" VALUES(38,4,'hpsearch:logged:1','{"learning_rate": 0.007365014131324725, "train_loss": 0.7474201619625092, "val_loss": 0.6959866583347321, "accuracy": 0.5625, "f1_macro": 0.5555555555555556, "mcc": 0.11555252264060875, "auroc": 0.5411764705882353}');
INSERT INTO "trial_system_attributes" VALUES(39,4,'hpsearch:logged:2','{"learning_rate": 0.00343074064690686, "train_loss": 0.6638524383306503, "val_loss": 0.6335616707801819, "accuracy": 0.65625, "f1_macro": 0.6532019704433498, "mcc": 0.3076976944152481, "auroc": 0.7176470588235294}');
INSERT INTO "trial_system_attributes" VALUES(40,4,'hpsearch:logged:3','{"learning_rate": 0.00016202810554201053, "train_loss": 0.6259558796882629, "val_loss": 0.6201797425746918, "accuracy": 0.6875, "f1_macro": 0.6825396825396826, "mcc": 0.37056498639919355, "auroc": 0.7568627450980392}');
INSERT INTO "trial_system_attributes" VALUES(41,5,'fixed_params','{"width": 8, "learning_rate": 0.0001}');
INSERT INTO "trial_system_attributes" VALUES(42,5,'hpsearch:start','"{\"learning_rate\": 0.0001, \"width\": 8}"');
INSERT INTO "trial_system_attributes" VALUES(43,5,'hpsearch:start_seconds','0.848');
INSERT INTO "trial_system_attributes" VALUES(44,5,'hpsearch:story','["Probe: the worst micro-batch, 16 examples, fits in 200 MB (1 attempt)."]');
INSERT INTO "trial_system_attributes" VALUES(45,5,'hpsearch:probe','{"setting": "cpu 209715200 fp32", "fits": 16, "fails": null}');
INSERT INTO "trial_system_attributes" VALUES(46,5,'hpsearch:confusion','[[0, 0, 1], [0, 1, 16], [1, 0, 4], [1, 1, 11]]');
INSERT INTO "trial_system_attributes" VALUES(47,5,'hpsearch:pace','{"done": 3, "length": 3, "step_seconds": 0.2883}');
INSERT INTO "trial_system_attributes" VALUES(48,5,'hpsearch:logged:1','{"learning_rate": 9.206267664155907e-05, "train_loss": 0.7782819867134094, "val_loss": 0.778683602809906, "accuracy": 0.375, "f1_macro": 0.3073593073593074, "mcc": -0.2856530694872366, "auroc": 0.34901960784313724}');
INSERT INTO "trial_system_attributes" VALUES(49,5,'hpsearch:logged:2','{"learning_rate": 4.288425808633575e-05, "train_loss": 0.7775905281305313, "val_loss": 0.7780771851539612, "accuracy": 0.375, "f1_macro": 0.3073593073593074, "mcc": -0.2856530694872366, "auroc": 0.34901960784313724}');
INSERT INTO "trial_system_attributes" VALUES(50,5,'hpsearch:logged:3','{"learning_rate": 2.025351319275132e-06, "train_loss": 0.777221292257309, "val_loss": 0.7779461741447449, "accuracy": 0.375, "f1_macro": 0.3073593073593074, "mcc": -0.2856530694872366, "auroc": 0.34901960784313724}');
INSERT INTO "trial_system_attributes" VALUES(51,6,'fixed_params','{"width": 100000000, "learning_rate": 0.001}');
INSERT INTO "trial_system_attributes" VALUES(52,6,'hpsearch:start','"{\"learning_rate\": 0.001, \"width\": 100000000}"');
INSERT INTO "trial_system_attributes" VALUES(53,6,'hpsearch:story','["Does not fit: needs about 7,629 MB for the weights and their gradients, and the limit is 200 MB."]');
INSERT INTO "trial_system_attributes" VALUES(54,6,'constraints:does_not_fit','1.0');
INSERT INTO "trial_system_attributes" VALUES(55,7,'fixed_params','{"width": 16, "learning_rate": 0.009}');
INSERT INTO "trial_system_attributes" VALUES(56,7,'hpsearch:start','"{\"learning_rate\": 0.009, \"width\": 16}"');
INSERT INTO "trial_system_attributes" VALUES(57,7,'hpsearch:start_seconds','0.813');
INSERT INTO "trial_system_attributes" VALUES(58,7,'hpsearch:story','["Probe: the worst micro-batch, 16 examples, fits in 200 MB (1 attempt).", "Paused; the last checkpoint is at step 8."]');
INSERT INTO "trial_system_attributes" VALUES(59,7,'hpsearch:probe','{"setting": "cpu 209715200 fp32", "fits": 16, "fails": null}');
INSERT INTO "trial_system_attributes" VALUES(60,7,'hpsearch:confusion','[[0, 0, 17], [1, 0, 6], [1, 1, 9]]');
INSERT INTO "trial_system_attributes" VALUES(61,7,'hpsearch:pace','{"done": 1, "length": 3, "step_seconds": 0.2161}');
INSERT INTO "trial_system_attributes" VALUES(62,7,'hpsearch:logged:1','{"learning_rate": 0.008285640897740315, "train_loss": 0.6917793452739716, "val_loss": 0.604395180940628, "accuracy": 0.8125, "f1_macro": 0.8, "mcc": 0.6659416347320276, "auroc": 0.9058823529411765}');
INSERT INTO "trial_system_attributes" VALUES(63,8,'fixed_params','{"x": 0.4, "megabytes": 1}');
INSERT INTO "trial_system_attributes" VALUES(64,8,'hpsearch:start','"{\"megabytes\": 1, \"x\": 0.4}"');
INSERT INTO "trial_system_attributes" VALUES(65,8,'hpsearch:story','[]');
INSERT INTO "trial_system_attributes" VALUES(66,9,'fixed_params','{"x": 0.3, "megabytes": 1}');
INSERT INTO "trial_system_attributes" VALUES(67,9,'hpsearch:start','"{\"megabytes\": 1, \"x\": 0.3}"');
INSERT INTO "trial_system_attributes" VALUES(68,9,'hpsearch:drawn','{"x": 0.3, "megabytes": 1}');
INSERT INTO "trial_system_attributes" VALUES(69,9,'hpsearch:story','[]');
INSERT INTO "trial_system_attributes" VALUES(70,10,'fixed_params','{"x": 0.5, "megabytes": 1}');
INSERT INTO "trial_system_attributes" VALUES(71,10,'hpsearch:start','"{\"megabytes\": 1, \"x\": 0.5}"');
INSERT INTO "trial_system_attributes" VALUES(72,10,'hpsearch:drawn','{"x": 0.5, "megabytes": 1}');
INSERT INTO "trial_system_attributes" VALUES(73,10,'hpsearch:story','[]');
INSERT INTO "trial_system_attributes" VALUES(74,11,'fixed_params','{"x": 0.6, "megabytes": 1}');
INSERT INTO "trial_system_attributes" VALUES(75,11,'hpsearch:start','"{\"megabytes\": 1, \"x\": 0.6}"');
INSERT INTO "trial_system_attributes" VALUES(76,11,'hpsearch:drawn','{"x": 0.6, "megabytes": 1}');
INSERT INTO "trial_system_attributes" VALUES(77,11,'hpsearch:story','[]');
INSERT INTO "trial_system_attributes" VALUES(78,12,'fixed_params','{"x": 2.0, "megabytes": 1}');
INSERT INTO "trial_system_attributes" VALUES(79,12,'hpsearch:start','"{\"megabytes\": 1, \"x\": 2.0}"');
INSERT INTO "trial_system_attributes" VALUES(80,12,'hpsearch:drawn','{"x": 2.0, "megabytes": 1}');
INSERT INTO "trial_system_attributes" VALUES(81,12,'hpsearch:story','[]');
INSERT INTO "trial_system_attributes" VALUES(82,13,'fixed_params','{"x": 0.0, "megabytes": 4000}');
INSERT INTO "trial_system_attributes" VALUES(83,13,'hpsearch:start','"{\"megabytes\": 4000, \"x\": 0.0}"');
INSERT INTO "trial_system_attributes" VALUES(84,13,'hpsearch:drawn','{"x": 0.0, "megabytes": 4000}');
INSERT INTO "trial_system_attributes" VALUES(85,13,'hpsearch:story','["Does not fit: needs about 4,000 MB, and the limit is 200 MB; to have its batch split, add `micro_batch, accumulation_steps = trial.split_batch(batch_size)`, and accumulate the gradients."]');
INSERT INTO "trial_system_attributes" VALUES(86,13,'constraints:does_not_fit','1.0');
INSERT INTO "trial_system_attributes" VALUES(87,14,'fixed_params','{"x": 0.1, "megabytes": 1}');
INSERT INTO "trial_system_attributes" VALUES(88,14,'hpsearch:start','"{\"megabytes\": 1, \"x\": 0.1}"');
INSERT INTO "trial_system_attributes" VALUES(89,14,'hpsearch:drawn','{"x": 0.1, "megabytes": 1}');
INSERT INTO "trial_system_attributes" VALUES(90,14,'hpsearch:story','["Paused; the last checkpoint is at step 0."]');
INSERT INTO "trial_system_attributes" VALUES(91,15,'fixed_params','{"learning_rate": 0.006, "weight_decay": 0.1, "pooling": "max", "dropout": 0.1, "mutation_rate": 0.08, "reverse_complement": false}');
INSERT INTO "trial_system_attributes" VALUES(92,15,'hpsearch:start','"{\"dropout\": 0.1, \"learning_rate\": 0.006, \"mutation_rate\": 0.08, \"pooling\": \"max\", \"reverse_complement\": false, \"weight_decay\": 0.1}"');
INSERT INTO "trial_system_attributes" VALUES(93,15,'hpsearch:start_seconds','1.421');
INSERT INTO "trial_system_attributes" VALUES(94,15,'hpsearch:story','["Probe: the worst micro-batch, 16 examples (658 positions), fits in 200 MB (1 attempt)."]');
INSERT INTO "trial_system_attributes" VALUES(95,15,'hpsearch:probe','{"setting": "cpu 209715200 fp32", "fits": 658, "fails": null}');
INSERT INTO "trial_system_attributes" VALUES(96,15,'hpsearch:confusion','[[0, 0, 5], [0, 1, 1], [0, 2, 2], [1, 0, 1], [1, 1, 6], [1, 2, 1], [2, 1, 2], [2, 2, 6], [3, 3, 8]]');
INSERT INTO "trial_system_attributes" VALUES(97,15,'hpsearch:temperature','0.125');
INSERT INTO "trial_system_attributes" VALUES(98,15,'hpsearch:pace','{"done": 6, "length": 6, "step_seconds": 0.9281}');
INSERT INTO "trial_system_attributes" VALUES(99,15,'hpsearch:logged:1','{"learning_rate": 0.005959083910208167, "train_loss": 1.4767812831061227, "val_loss": 1.3768506050109863, "accuracy": 0.34375, "f1_macro": 0.25, "mcc": 0.1651445647689541}');
INSERT INTO "trial_system_attributes" VALUES(100,15,'hpsearch:logged:2','{"learning_rate": 0.005207171732019395, "train_loss": 1.352031639644078, "val_loss": 1.3083070516586304, "accuracy": 0.53125, "f1_macro": 0.5452898550724639, "mcc": 0.3979419194568437}');
INSERT INTO "trial_system_attributes" VALUES(101,15,'hpsearch:logged:3','{"learning_rate": 0.0037364564614223977, "train_loss": 1.3178144523075648, "val_loss": 1.2666175365447998, "accuracy": 0.625, "f1_macro": 0.6249084249084249, "mcc": 0.5121475197315839}');
INSERT INTO "trial_system_attributes" VALUES(102,15,'hpsearch:logged:4','{"learning_rate": 0.0020259015923859507, "train_loss": 1.2801086732319422, "val_loss": 1.2324485778808594, "accuracy": 0.75, "f1_macro": 0.7392623716153128, "mcc": 0.6710497951840345}');
INSERT INTO "trial_system_attributes" VALUES(103,15,'hpsearch:logged:5','{"learning_rate": 0.0006325784718108196, "train_loss": 1.2454428502491541, "val_loss": 1.205669641494751, "accuracy": 0.78125, "f1_macro": 0.7815126050420168, "mcc": 0.7111165791565798}');
INSERT INTO "trial_system_attributes" VALUES(104,15,'hpsearch:logged:6','{"learning_rate": 1.024652097999046e-05, "train_loss": 1.2434192044394357, "val_loss": 1.2022192478179932, "accuracy": 0.78125, "f1_macro": 0.7815126050420168, "mcc": 0.7111165791565798}');
INSERT INTO "trial_system_attributes" VALUES(105,16,'hpsearch:start_seconds','1.328');
INSERT INTO "trial_system_attributes" VALUES(106,16,'hpsearch:story','["Probe: the worst micro-batch, 16 examples (658 positions), fits in 200 MB (1 attempt)."]');
INSERT INTO "trial_system_attributes" VALUES(107,16,'hpsearch:probe','{"setting": "cpu 209715200 fp32", "fits": 658, "fails": null}');
INSERT INTO "trial_system_attributes" VALUES(108,16,'hpsearch:confusion','[[0, 0, 6], [0, 3, 2], [1, 0, 3], [1, 1, 3], [1, 2, 1], [1, 3, 1], [2, 2, 7], [2, 3, 1], [3, 0, 1], [3, 3, 7]]');
INSERT INTO "trial_system_attributes" VALUES(109,16,'hpsearch:temperature','0.125');
INSERT INTO "trial_system_attributes" VALUES(110,16,'hpsearch:pace','{"done": 6, "length": 6, "step_seconds": 1.4008}');
INSERT INTO "trial_system_attributes" VALUES(111,16,'hpsearch:logged:1','{"learning_rate": 0.00798957091479002, "train_loss": 1.4263428109032767, "val_loss": 1.3764811754226685, "accuracy": 0.28125, "f1_macro": 0.15526315789473683, "mcc": 0.10540925533894598}');
INSERT INTO "trial_system_attributes" VALUES(112,16,'hpsearch:logged:2','{"learning_rate": 0.006981453600139962, "train_loss": 1.3844296761921473, "val_loss": 1.3381856679916382, "accuracy": 0.34375, "f1_macro": 0.21875, "mcc": 0.1767766952966369}');
INSERT INTO "trial_system_attributes" VALUES(113,16,'hpsearch:logged:3','{"learning_rate": 0.0050096095840202375, "train_loss": 1.3900000708443778, "val_loss": 1.2923146486282349, "accuracy": 0.375, "f1_macro": 0.2994652406417112, "mcc": 0.25425669046549126}');
INSERT INTO "trial_system_attributes" VALUES(114,16,'hpsearch:logged:4','{"learning_rate": 0.0027162034773543157, "train_loss": 1.3162648677825928, "val_loss": 1.2661540508270264, "accuracy": 0.625, "f1_macro": 0.5392156862745098, "mcc": 0.5337288345618306}');
INSERT INTO "trial_system_attributes" VALUES(115,16,'hpsearch:logged:5','{"learning_rate": 0.0008481220663874645, "train_loss": 1.2899646759033203, "val_loss": 1.2507985830307007, "accuracy": 0.625, "f1_macro": 0.5774284195336826, "mcc": 0.5353196840945647}');
INSERT INTO "trial_system_attributes" VALUES(116,16,'hpsearch:logged:6','{"learning_rate": 1.37379011997597e-05, "train_loss": 1.2893625497817993, "val_loss": 1.2437347173690796, "accuracy": 0.71875, "f1_macro": 0.7059908293460925, "mcc": 0.6410607647560324}');
INSERT INTO "trial_system_attributes" VALUES(117,17,'fixed_params','{"learning_rate": 0.001, "weight_decay": 0.01}');
INSERT INTO "trial_system_attributes" VALUES(118,17,'hpsearch:start','"{\"learning_rate\": 0.001, \"weight_decay\": 0.01}"');
INSERT INTO "trial_system_attributes" VALUES(119,17,'hpsearch:start_seconds','0.655');
INSERT INTO "trial_system_attributes" VALUES(120,17,'hpsearch:story','["Probe: the worst micro-batch, 16 examples, fits in 16.6 GB (1 attempt)."]');
INSERT INTO "trial_system_attributes" VALUES(121,17,'hpsearch:probe','{"setting": "cpu 22326752460 fp32", "fits": 16, "fails": null}');
INSERT INTO "trial_system_attributes" VALUES(122,17,'hpsearch:confusion','[[0, 0, 17], [1, 0, 6], [1, 1, 9]]');
INSERT INTO "trial_system_attributes" VALUES(123,17,'hpsearch:pace','{"done": 9, "length": 9, "step_seconds": 0.416}');
INSERT INTO "trial_system_attributes" VALUES(124,17,'hpsearch:logged:1','{"learning_rate": 0.001, "train_loss": 0.5643648058176041, "val_loss": 0.5582439303398132, "accuracy": 0.78125, "f1_macro": 0.7702564102564102, "mcc": 0.5826364566706337}');
INSERT INTO "trial_system_attributes" VALUES(125,17,'hpsearch:logged:2','{"learning_rate": 0.0009784701678661044, "train_loss": 0.5622196048498154, "val_loss": 0.5560971796512604, "accuracy": 0.78125, "f1_macro": 0.7702564102564102, "mcc": 0.5826364566706337}');
INSERT INTO "trial_system_attributes" VALUES(126,17,'hpsearch:logged:3','{"learning_rate": 0.0008865052266813684, "train_loss": 0.5598667114973068, "val_loss": 0.5540851950645447, "accuracy": 0.8125, "f1_macro": 0.8, "mcc": 0.6659416347320276}');
INSERT INTO "trial_system_attributes" VALUES(127,17,'hpsearch:logged:4','{"learning_rate": 0.000735698368412999, "train_loss": 0.5577888637781143, "val_loss": 0.5523626506328583, "accuracy": 0.8125, "f1_macro": 0.8, "mcc": 0.6659416347320276}');
INSERT INTO "trial_system_attributes" VALUES(128,17,'hpsearch:logged:5','{"learning_rate": 0.0005490085701647804, "train_loss": 0.5558971986174583, "val_loss": 0.551063597202301, "accuracy": 0.8125, "f1_macro": 0.8, "mcc": 0.6659416347320276}');
INSERT INTO "trial_system_attributes" VALUES(129,17,'hpsearch:logged:6','{"learning_rate": 0.0003548576613727689, "train_loss": 0.5547020584344864, "val_loss": 0.5501656234264374, "accuracy": 0.8125, "f1_macro": 0.8, "mcc": 0.6659416347320276}');
INSERT INTO "trial_system_attributes" VALUES(130,17,'hpsearch:logged:7','{"learning_rate": 0.00018280335791817732, "train_loss": 0.5538837611675262, "val_loss": 0.5496449172496796, "accuracy": 0.8125, "f1_macro": 0.8, "mcc": 0.6659416347320276}');
INSERT INTO "trial_system_attributes" VALUES(131,17,'hpsearch:logged:8','{"learning_rate": 5.903936782582253e-05, "train_loss": 0.55343958735466, "val_loss": 0.5494329631328583, "accuracy": 0.8125, "f1_macro": 0.8, "mcc": 0.6659416347320276}');
INSERT INTO "trial_system_attributes" VALUES(132,17,'hpsearch:logged:9','{"learning_rate": 2.4076366639015913e-06, "train_loss": 0.5532703474164009, "val_loss": 0.549396812915802, "accuracy": 0.8125, "f1_macro": 0.8, "mcc": 0.6659416347320276}');
INSERT INTO "trial_system_attributes" VALUES(133,18,'hpsearch:start_seconds','0.465');
INSERT INTO "trial_system_attributes" VALUES(134,18,'hpsearch:story','["Probe: the worst micro-batch, 16 examples, fits in 16.4 GB (1 attempt).", "Paused at step 4, until it is promoted.", "Probe: the worst micro-batch, 16 examples, fits in 16.7 GB (1 attempt).", "Resumed from step 4 on cpu of localhost.", "Paused at step 12, until it is promoted.", "Probe: the worst micro-batch, 16 examples, fits in 16.6 GB (1 attempt).", "Resumed from step 12 on cpu of localhost."]');
INSERT INTO "trial_system_attributes" VALUES(135,18,'hpsearch:probe','{"setting": "cpu 22326752460 fp32", "fits": 16, "fails": null}');
INSERT INTO "trial_system_attributes" VALUES(136,18,'hpsearch:confusion','[[0, 0, 9], [0, 1, 8], [1, 0, 7], [1, 1, 8]]');
INSERT INTO "trial_system_attributes" VALUES(137,18,'hpsearch:pace','{"done": 9, "length": 9, "step_seconds": 0.3595}');
INSERT INTO "trial_system_attributes" VALUES(138,18,'hpsearch:logged:1','{"learning_rate": 0.001842997794591316, "train_loss": 0.7659300416707993, "val_loss": 0.7455587685108185, "accuracy": 0.5, "f1_macro": 0.5, "mcc": 0.00392156862745098}');
INSERT INTO "trial_system_attributes" VALUES(139,19,'hpsearch:start_seconds','0.425');
INSERT INTO "trial_system_attributes" VALUES(140,19,'hpsearch:story','["Probe: the worst micro-batch, 16 examples, fits in 16.4 GB (1 attempt).", "Paused at step 4, until it is promoted.", "Probe: the worst micro-batch, 16 examples, fits in 16.8 GB (1 attempt).", "Resumed from step 4 on cpu of localhost.", "Paused at step 12, until it is promoted.", "Probe: the worst micro-batch, 16 examples, fits in 16.6 GB (1 attempt).", "Resumed from step 12 on cpu of localhost."]');
INSERT INTO "trial_system_attributes" VALUES(141,19,'hpsearch:probe','{"setting": "cpu 22326752460 fp32", "fits": 16, "fails": null}');
INSERT INTO "trial_system_attributes" VALUES(142,19,'hpsearch:confusion','[[0, 0, 15], [0, 1, 2], [1, 0, 11], [1, 1, 4]]');
INSERT INTO "trial_system_attributes" VALUES(143,19,'hpsearch:pace','{"done": 9, "length": 9, "step_seconds": 0.3853}');
INSERT INTO "trial_system_attributes" VALUES(144,19,'hpsearch:logged:1','{"learning_rate": 0.0001888118875352828, "train_loss": 0.7018688172101974, "val_loss": 0.6762330830097198, "accuracy": 0.59375, "f1_macro": 0.539313399778516, "mcc": 0.1905246652387925}');
INSERT INTO "trial_system_attributes" VALUES(145,20,'hpsearch:start_seconds','0.567');
INSERT INTO "trial_system_attributes" VALUES(146,20,'hpsearch:story','["Probe: the worst micro-batch, 16 examples, fits in 16.6 GB (1 attempt).", "Paused at step 12, until it is promoted.", "Probe: the worst micro-batch, 16 examples, fits in 16.7 GB (1 attempt).", "Resumed from step 12 on cpu of localhost."]');
INSERT INTO "trial_system_attributes" VALUES(147,20,'hpsearch:probe','{"setting": "cpu 22326752460 fp32", "fits": 16, "fails": null}');
INSERT INTO "trial_system_attributes" VALUES(148,20,'hpsearch:confusion','[[0, 0, 13], [0, 1, 4], [1, 0, 4], [1, 1, 11]]');
INSERT INTO "trial_system_attributes" VALUES(149,20,'hpsearch:pace','{"done": 9, "length": 9, "step_seconds": 0.3525}');
INSERT INTO "trial_system_attributes" VALUES(150,20,'hpsearch:logged:1','{"learning_rate": 0.0028071084753439352, "train_loss": 0.5827618390321732, "val_loss": 0.6556863933801651, "accuracy": 0.71875, "f1_macro": 0.718475073313783, "mcc": 0.4383570037596047}');
INSERT INTO "trial_system_attributes" VALUES(151,20,'hpsearch:logged:2','{"learning_rate": 0.0027466719010881446, "train_loss": 0.5741214603185654, "val_loss": 0.6430327743291855, "accuracy": 0.71875, "f1_macro": 0.718475073313783, "mcc": 0.4383570037596047}');
INSERT INTO "trial_system_attributes" VALUES(152,20,'hpsearch:logged:3','{"learning_rate": 0.0024885163352539657, "train_loss": 0.5640217214822769, "val_loss": 0.631552666425705, "accuracy": 0.71875, "f1_macro": 0.718475073313783, "mcc": 0.4383570037596047}');
INSERT INTO "trial_system_attributes" VALUES(153,21,'hpsearch:start_seconds','0.546');
INSERT INTO "trial_system_attributes" VALUES(154,21,'hpsearch:story','["Probe: the worst micro-batch, 16 examples, fits in 16.7 GB (1 attempt).", "Paused at step 4, until it is promoted.", "Probe: the worst micro-batch, 16 examples, fits in 16.8 GB (1 attempt).", "Resumed from step 4 on cpu of localhost."]');
INSERT INTO "trial_system_attributes" VALUES(155,21,'hpsearch:probe','{"setting": "cpu 22326752460 fp32", "fits": 16, "fails": null}');
INSERT INTO "trial_system_attributes" VALUES(156,21,'hpsearch:confusion','[[0, 0, 8], [0, 1, 9], [1, 0, 9], [1, 1, 6]]');
INSERT INTO "trial_system_attributes" VALUES(157,21,'hpsearch:pace','{"done": 9, "length": 9, "step_seconds": 0.3702}');
INSERT INTO "trial_system_attributes" VALUES(158,21,'hpsearch:logged:1','{"learning_rate": 0.0022480445218683743, "train_loss": 0.783581554889679, "val_loss": 0.7704517245292664, "accuracy": 0.40625, "f1_macro": 0.4009852216748768, "mcc": -0.1972421118046462}');
INSERT INTO "trial_system_attributes" VALUES(159,22,'hpsearch:start_seconds','0.761');
INSERT INTO "trial_system_attributes" VALUES(160,22,'hpsearch:story','["Probe: the worst micro-batch, 16 examples, fits in 16.8 GB (1 attempt).", "Paused at step 4, until it is promoted."]');
INSERT INTO "trial_system_attributes" VALUES(161,22,'hpsearch:probe','{"setting": "cpu 22326752460 fp32", "fits": 16, "fails": null}');
INSERT INTO "trial_system_attributes" VALUES(162,22,'hpsearch:confusion','[[0, 0, 6], [0, 1, 11], [1, 0, 10], [1, 1, 5]]');
INSERT INTO "trial_system_attributes" VALUES(163,22,'hpsearch:pace','{"done": 1, "length": 9, "step_seconds": 0.2394}');
INSERT INTO "trial_system_attributes" VALUES(164,22,'hpsearch:logged:1','{"learning_rate": 0.0005384015370241644, "train_loss": 0.8694557994604111, "val_loss": 0.8741698563098907, "accuracy": 0.34375, "f1_macro": 0.343108504398827, "mcc": -0.31311214554257477}');
INSERT INTO "trial_system_attributes" VALUES(165,19,'hpsearch:logged:2','{"learning_rate": 0.0001847467992917642, "train_loss": 0.7011643499135971, "val_loss": 0.6755338907241821, "accuracy": 0.59375, "f1_macro": 0.539313399778516, "mcc": 0.1905246652387925}');
INSERT INTO "trial_system_attributes" VALUES(166,19,'hpsearch:logged:3','{"learning_rate": 0.00016738272515960293, "train_loss": 0.7003844231367111, "val_loss": 0.6748897433280945, "accuracy": 0.59375, "f1_macro": 0.539313399778516, "mcc": 0.1905246652387925}');
INSERT INTO "trial_system_attributes" VALUES(167,23,'hpsearch:start_seconds','0.405');
INSERT INTO "trial_system_attributes" VALUES(168,23,'hpsearch:story','["Probe: the worst micro-batch, 16 examples, fits in 16.8 GB (1 attempt).", "Paused at step 12, until it is promoted.", "Probe: the worst micro-batch, 16 examples, fits in 16.7 GB (1 attempt).", "Resumed from step 12 on cpu of localhost."]');
INSERT INTO "trial_system_attributes" VALUES(169,23,'hpsearch:probe','{"setting": "cpu 22326752460 fp32", "fits": 16, "fails": null}');
INSERT INTO "trial_system_attributes" VALUES(170,23,'hpsearch:confusion','[[0, 0, 10], [0, 1, 7], [1, 0, 8], [1, 1, 7]]');
INSERT INTO "trial_system_attributes" VALUES(171,23,'hpsearch:pace','{"done": 9, "length": 9, "step_seconds": 0.3448}');
INSERT INTO "trial_system_attributes" VALUES(172,23,'hpsearch:logged:1','{"learning_rate": 0.0021145026389642937, "train_loss": 0.8003007024526596, "val_loss": 0.7776246964931488, "accuracy": 0.5, "f1_macro": 0.4980392156862745, "mcc": -0.00392156862745098}');
INSERT INTO "trial_system_attributes" VALUES(173,23,'hpsearch:logged:2','{"learning_rate": 0.0020689777521007134, "train_loss": 0.7937532365322113, "val_loss": 0.7698238790035248, "accuracy": 0.5, "f1_macro": 0.4980392156862745, "mcc": -0.00392156862745098}');
INSERT INTO "trial_system_attributes" VALUES(174,23,'hpsearch:logged:3','{"learning_rate": 0.001874517641273393, "train_loss": 0.785451278090477, "val_loss": 0.7629260122776031, "accuracy": 0.5, "f1_macro": 0.4980392156862745, "mcc": -0.00392156862745098}');
INSERT INTO "trial_system_attributes" VALUES(175,18,'hpsearch:logged:2','{"learning_rate": 0.0018033183614506252, "train_loss": 0.759486734867096, "val_loss": 0.7385104596614838, "accuracy": 0.5, "f1_macro": 0.5, "mcc": 0.00392156862745098}');
INSERT INTO "trial_system_attributes" VALUES(176,18,'hpsearch:logged:3','{"learning_rate": 0.0016338271776674368, "train_loss": 0.7519213855266571, "val_loss": 0.7321473956108093, "accuracy": 0.5, "f1_macro": 0.5, "mcc": 0.00392156862745098}');
INSERT INTO "trial_system_attributes" VALUES(177,21,'hpsearch:logged:2','{"learning_rate": 0.0021996445006830247, "train_loss": 0.776990070939064, "val_loss": 0.7631216049194336, "accuracy": 0.40625, "f1_macro": 0.4009852216748768, "mcc": -0.1972421118046462}');
INSERT INTO "trial_system_attributes" VALUES(178,21,'hpsearch:logged:3','{"learning_rate": 0.0019929032184487316, "train_loss": 0.7698167413473129, "val_loss": 0.7561838030815125, "accuracy": 0.40625, "f1_macro": 0.4009852216748768, "mcc": -0.1972421118046462}');
INSERT INTO "trial_system_attributes" VALUES(179,21,'hpsearch:logged:4','{"learning_rate": 0.0016538826868583434, "train_loss": 0.7628026604652405, "val_loss": 0.7504501640796661, "accuracy": 0.4375, "f1_macro": 0.43529411764705883, "mcc": -0.12941176470588237}');
INSERT INTO "trial_system_attributes" VALUES(180,21,'hpsearch:logged:5','{"learning_rate": 0.0012341957086177237, "train_loss": 0.7575483173131943, "val_loss": 0.7459868490695953, "accuracy": 0.4375, "f1_macro": 0.43529411764705883, "mcc": -0.12941176470588237}');
INSERT INTO "trial_system_attributes" VALUES(181,21,'hpsearch:logged:6','{"learning_rate": 0.0007977358216920758, "train_loss": 0.7533825635910034, "val_loss": 0.7429813742637634, "accuracy": 0.4375, "f1_macro": 0.43529411764705883, "mcc": -0.12941176470588237}');
INSERT INTO "trial_system_attributes" VALUES(182,21,'hpsearch:logged:7','{"learning_rate": 0.0004109500873471022, "train_loss": 0.7507942169904709, "val_loss": 0.741270124912262, "accuracy": 0.4375, "f1_macro": 0.43529411764705883, "mcc": -0.12941176470588237}');
INSERT INTO "trial_system_attributes" VALUES(183,21,'hpsearch:logged:8','{"learning_rate": 0.0001327231274154123, "train_loss": 0.7495432198047638, "val_loss": 0.7405486702919006, "accuracy": 0.4375, "f1_macro": 0.43529411764705883, "mcc": -0.12941176470588237}');
INSERT INTO "trial_system_attributes" VALUES(184,21,'hpsearch:logged:9','{"learning_rate": 5.41247441293342e-06, "train_loss": 0.7489989846944809, "val_loss": 0.7404234111309052, "accuracy": 0.4375, "f1_macro": 0.43529411764705883, "mcc": -0.12941176470588237}');
INSERT INTO "trial_system_attributes" VALUES(185,20,'hpsearch:logged:4','{"learning_rate": 0.002065185125268834, "train_loss": 0.556303471326828, "val_loss": 0.6215477585792542, "accuracy": 0.75, "f1_macro": 0.7490196078431373, "mcc": 0.4980392156862745}');
INSERT INTO "trial_system_attributes" VALUES(186,20,'hpsearch:logged:5','{"learning_rate": 0.0015411266103460108, "train_loss": 0.5487104207277298, "val_loss": 0.6141683161258698, "accuracy": 0.75, "f1_macro": 0.7490196078431373, "mcc": 0.4980392156862745}');
INSERT INTO "trial_system_attributes" VALUES(187,20,'hpsearch:logged:6','{"learning_rate": 0.0009961239487802278, "train_loss": 0.5439113974571228, "val_loss": 0.6091247797012329, "accuracy": 0.75, "f1_macro": 0.7490196078431373, "mcc": 0.4980392156862745}');
INSERT INTO "trial_system_attributes" VALUES(188,20,'hpsearch:logged:7','{"learning_rate": 0.0005131488553334464, "train_loss": 0.5408458486199379, "val_loss": 0.606208398938179, "accuracy": 0.75, "f1_macro": 0.7490196078431373, "mcc": 0.4980392156862745}');
INSERT INTO "trial_system_attributes" VALUES(189,20,'hpsearch:logged:8','{"learning_rate": 0.00016572990980281448, "train_loss": 0.5390484407544136, "val_loss": 0.6050480157136917, "accuracy": 0.75, "f1_macro": 0.7490196078431373, "mcc": 0.4980392156862745}');
INSERT INTO "trial_system_attributes" VALUES(190,20,'hpsearch:logged:9','{"learning_rate": 6.758497284786954e-06, "train_loss": 0.5384991616010666, "val_loss": 0.6048368811607361, "accuracy": 0.75, "f1_macro": 0.7490196078431373, "mcc": 0.4980392156862745}');
INSERT INTO "trial_system_attributes" VALUES(191,19,'hpsearch:logged:4','{"learning_rate": 0.00013890859759668623, "train_loss": 0.6997482925653458, "val_loss": 0.6743223965167999, "accuracy": 0.59375, "f1_macro": 0.539313399778516, "mcc": 0.1905246652387925}');
INSERT INTO "trial_system_attributes" VALUES(192,19,'hpsearch:logged:5','{"learning_rate": 0.00010365934440585894, "train_loss": 0.6991930603981018, "val_loss": 0.6738834977149963, "accuracy": 0.59375, "f1_macro": 0.539313399778516, "mcc": 0.1905246652387925}');
INSERT INTO "trial_system_attributes" VALUES(193,19,'hpsearch:logged:6','{"learning_rate": 6.700134485014871e-05, "train_loss": 0.6988016813993454, "val_loss": 0.6735752820968628, "accuracy": 0.59375, "f1_macro": 0.539313399778516, "mcc": 0.1905246652387925}');
INSERT INTO "trial_system_attributes" VALUES(194,19,'hpsearch:logged:7','{"learning_rate": 3.451544705631894e-05, "train_loss": 0.6985218375921249, "val_loss": 0.6734035313129425, "accuracy": 0.59375, "f1_macro": 0.539313399778516, "mcc": 0.1905246652387925}');
INSERT INTO "trial_system_attributes" VALUES(195,19,'hpsearch:logged:8','{"learning_rate": 1.1147334478083399e-05, "train_loss": 0.6983617097139359, "val_loss": 0.6733348071575165, "accuracy": 0.59375, "f1_macro": 0.539313399778516, "mcc": 0.1905246652387925}');
INSERT INTO "trial_system_attributes" VALUES(196,19,'hpsearch:logged:9','{"learning_rate": 4.545904230104107e-07, "train_loss": 0.6983156353235245, "val_loss": 0.6733220517635345, "accuracy": 0.59375, "f1_macro": 0.539313399778516, "mcc": 0.1905246652387925}');
INSERT INTO "trial_system_attributes" VALUES(197,18,'hpsearch:logged:4','{"learning_rate": 0.0013558904704695867, "train_loss": 0.745444118976593, "val_loss": 0.7267683744430542, "accuracy": 0.5, "f1_macro": 0.5, "mcc": 0.00392156862745098}');
INSERT INTO "trial_system_attributes" VALUES(198,18,'hpsearch:logged:5','{"learning_rate": 0.0010118215840254222, "train_loss": 0.7398031204938889, "val_loss": 0.7226437628269196, "accuracy": 0.5, "f1_macro": 0.5, "mcc": 0.00392156862745098}');
INSERT INTO "trial_system_attributes" VALUES(199,18,'hpsearch:logged:6','{"learning_rate": 0.0006540018873038452, "train_loss": 0.7362256795167923, "val_loss": 0.7198033034801483, "accuracy": 0.5, "f1_macro": 0.5, "mcc": 0.00392156862745098}');
INSERT INTO "trial_system_attributes" VALUES(200,18,'hpsearch:logged:7','{"learning_rate": 0.00033690618548708776, "train_loss": 0.733368769288063, "val_loss": 0.718239426612854, "accuracy": 0.53125, "f1_macro": 0.530791788856305, "mcc": 0.06262242910851495}');
INSERT INTO "trial_system_attributes" VALUES(201,18,'hpsearch:logged:8','{"learning_rate": 0.00010880942469705642, "train_loss": 0.73210109770298, "val_loss": 0.717587947845459, "accuracy": 0.53125, "f1_macro": 0.530791788856305, "mcc": 0.06262242910851495}');
INSERT INTO "trial_system_attributes" VALUES(202,18,'hpsearch:logged:9','{"learning_rate": 4.437269061747826e-06, "train_loss": 0.7316748946905136, "val_loss": 0.7174686193466187, "accuracy": 0.53125, "f1_macro": 0.530791788856305, "mcc": 0.06262242910851495}');
INSERT INTO "trial_system_attributes" VALUES(203,23,'hpsearch:logged:4','{"learning_rate": 0.0015556361414910114, "train_loss": 0.7786657363176346, "val_loss": 0.7570500373840332, "accuracy": 0.5, "f1_macro": 0.4980392156862745, "mcc": -0.00392156862745098}');
INSERT INTO "trial_system_attributes" VALUES(204,23,'hpsearch:logged:5','{"learning_rate": 0.0011608800704274419, "train_loss": 0.772657111287117, "val_loss": 0.7525942623615265, "accuracy": 0.53125, "f1_macro": 0.5270935960591133, "mcc": 0.055227791305300936}');
INSERT INTO "trial_system_attributes" VALUES(205,23,'hpsearch:logged:6','{"learning_rate": 0.0007503474614294176, "train_loss": 0.7686780691146851, "val_loss": 0.7495555579662323, "accuracy": 0.53125, "f1_macro": 0.5270935960591133, "mcc": 0.055227791305300936}');
INSERT INTO "trial_system_attributes" VALUES(206,23,'hpsearch:logged:7','{"learning_rate": 0.0003865381827295202, "train_loss": 0.7663572132587433, "val_loss": 0.7477689683437347, "accuracy": 0.53125, "f1_macro": 0.5270935960591133, "mcc": 0.055227791305300936}');
INSERT INTO "trial_system_attributes" VALUES(207,23,'hpsearch:logged:8','{"learning_rate": 0.00012483889907048535, "train_loss": 0.7647915482521057, "val_loss": 0.7470534145832062, "accuracy": 0.53125, "f1_macro": 0.5270935960591133, "mcc": 0.055227791305300936}');
INSERT INTO "trial_system_attributes" VALUES(208,23,'hpsearch:logged:9','{"learning_rate": 5.090954079487102e-06, "train_loss": 0.7643003165721893, "val_loss": 0.7469243705272675, "accuracy": 0.53125, "f1_macro": 0.5270935960591133, "mcc": 0.055227791305300936}');
INSERT INTO "trial_system_attributes" VALUES(209,22,'hpsearch:shelved','true');
INSERT INTO "trial_system_attributes" VALUES(210,24,'hpsearch:story','[]');
CREATE TABLE trial_user_attributes (
	trial_user_attribute_id INTEGER NOT NULL, 
	trial_id INTEGER, 
	"key" VARCHAR(512), 
	value_json TEXT, 
	PRIMARY KEY (trial_user_attribute_id), 
	UNIQUE (trial_id, "key"), 
	FOREIGN KEY(trial_id) REFERENCES trials (trial_id)
);
INSERT INTO "trial_user_attributes" VALUES(1,1,'oom_recoveries','0');
INSERT INTO "trial_user_attributes" VALUES(2,1,'restarts','0');
INSERT INTO "trial_user_attributes" VALUES(3,1,'resumed_from_step','0');
INSERT INTO "trial_user_attributes" VALUES(4,1,'optimizer_steps','12');
INSERT INTO "trial_user_attributes" VALUES(5,1,'device','"cpu"');
INSERT INTO "trial_user_attributes" VALUES(6,1,'host','"localhost"');
INSERT INTO "trial_user_attributes" VALUES(7,1,'memory_limit_mb','200.0');
INSERT INTO "trial_user_attributes" VALUES(8,1,'probe_seconds','0.819');
INSERT INTO "trial_user_attributes" VALUES(9,1,'precision','"fp32"');
INSERT INTO "trial_user_attributes" VALUES(10,1,'micro_batch','16');
INSERT INTO "trial_user_attributes" VALUES(11,1,'micro_batch_positions','16');
INSERT INTO "trial_user_attributes" VALUES(12,1,'peak_memory_mb','0.0');
INSERT INTO "trial_user_attributes" VALUES(13,1,'train_seconds','0.2794');
INSERT INTO "trial_user_attributes" VALUES(14,1,'examples_per_second','687.2');
INSERT INTO "trial_user_attributes" VALUES(15,1,'data_wait_fraction','0.094');
INSERT INTO "trial_user_attributes" VALUES(16,1,'val_loss','0.5460321605205536');
INSERT INTO "trial_user_attributes" VALUES(17,1,'best_epoch','3');
INSERT INTO "trial_user_attributes" VALUES(18,1,'outcome','"complete"');
INSERT INTO "trial_user_attributes" VALUES(19,2,'oom_recoveries','0');
INSERT INTO "trial_user_attributes" VALUES(20,2,'restarts','0');
INSERT INTO "trial_user_attributes" VALUES(21,2,'resumed_from_step','0');
INSERT INTO "trial_user_attributes" VALUES(22,2,'optimizer_steps','12');
INSERT INTO "trial_user_attributes" VALUES(23,2,'device','"cpu"');
INSERT INTO "trial_user_attributes" VALUES(24,2,'host','"localhost"');
INSERT INTO "trial_user_attributes" VALUES(25,2,'memory_limit_mb','200.0');
INSERT INTO "trial_user_attributes" VALUES(26,2,'probe_seconds','0.983');
INSERT INTO "trial_user_attributes" VALUES(27,2,'precision','"fp32"');
INSERT INTO "trial_user_attributes" VALUES(28,2,'micro_batch','16');
INSERT INTO "trial_user_attributes" VALUES(29,2,'micro_batch_positions','16');
INSERT INTO "trial_user_attributes" VALUES(30,2,'peak_memory_mb','0.0');
INSERT INTO "trial_user_attributes" VALUES(31,2,'train_seconds','0.303');
INSERT INTO "trial_user_attributes" VALUES(32,2,'examples_per_second','633.6');
INSERT INTO "trial_user_attributes" VALUES(33,2,'data_wait_fraction','0.038');
INSERT INTO "trial_user_attributes" VALUES(34,2,'val_loss','0.527593582868576');
INSERT INTO "trial_user_attributes" VALUES(35,2,'best_epoch','3');
INSERT INTO "trial_user_attributes" VALUES(36,2,'outcome','"complete"');
INSERT INTO "trial_user_attributes" VALUES(37,3,'oom_recoveries','0');
INSERT INTO "trial_user_attributes" VALUES(38,3,'restarts','0');
INSERT INTO "trial_user_attributes" VALUES(39,3,'resumed_from_step','0');
INSERT INTO "trial_user_attributes" VALUES(40,3,'optimizer_steps','12');
INSERT INTO "trial_user_attributes" VALUES(41,3,'device','"cpu"');
INSERT INTO "trial_user_attributes" VALUES(42,3,'host','"localhost"');
INSERT INTO "trial_user_attributes" VALUES(43,3,'memory_limit_mb','200.0');
INSERT INTO "trial_user_attributes" VALUES(44,3,'probe_seconds','0.924');
INSERT INTO "trial_user_attributes" VALUES(45,3,'precision','"fp32"');
INSERT INTO "trial_user_attributes" VALUES(46,3,'micro_batch','16');
INSERT INTO "trial_user_attributes" VALUES(47,3,'micro_batch_positions','16');
INSERT INTO "trial_user_attributes" VALUES(48,3,'peak_memory_mb','0.0');
INSERT INTO "trial_user_attributes" VALUES(49,3,'train_seconds','0.2546');
INSERT INTO "trial_user_attributes" VALUES(50,3,'examples_per_second','754.0');
INSERT INTO "trial_user_attributes" VALUES(51,3,'data_wait_fraction','0.076');
INSERT INTO "trial_user_attributes" VALUES(52,3,'val_loss','0.581768810749054');
INSERT INTO "trial_user_attributes" VALUES(53,3,'best_epoch','3');
INSERT INTO "trial_user_attributes" VALUES(54,3,'outcome','"complete"');
INSERT INTO "trial_user_attributes" VALUES(55,4,'oom_recoveries','0');
INSERT INTO "trial_user_attributes" VALUES(56,4,'restarts','0');
INSERT INTO "trial_user_attributes" VALUES(57,4,'resumed_from_step','0');
INSERT INTO "trial_user_attributes" VALUES(58,4,'optimizer_steps','12');
INSERT INTO "trial_user_attributes" VALUES(59,4,'device','"cpu"');
INSERT INTO "trial_user_attributes" VALUES(60,4,'host','"localhost"');
INSERT INTO "trial_user_attributes" VALUES(61,4,'memory_limit_mb','200.0');
INSERT INTO "trial_user_attributes" VALUES(62,4,'probe_seconds','0.939');
INSERT INTO "trial_user_attributes" VALUES(63,4,'precision','"fp32"');
INSERT INTO "trial_user_attributes" VALUES(64,4,'micro_batch','16');
INSERT INTO "trial_user_attributes" VALUES(65,4,'micro_batch_positions','16');
INSERT INTO "trial_user_attributes" VALUES(66,4,'peak_memory_mb','0.0');
INSERT INTO "trial_user_attributes" VALUES(67,4,'train_seconds','0.2773');
INSERT INTO "trial_user_attributes" VALUES(68,4,'examples_per_second','692.3');
INSERT INTO "trial_user_attributes" VALUES(69,4,'data_wait_fraction','0.082');
INSERT INTO "trial_user_attributes" VALUES(70,4,'val_loss','0.6201797425746918');
INSERT INTO "trial_user_attributes" VALUES(71,4,'best_epoch','3');
INSERT INTO "trial_user_attributes" VALUES(72,4,'outcome','"complete"');
INSERT INTO "trial_user_attributes" VALUES(73,5,'oom_recoveries','0');
INSERT INTO "trial_user_attributes" VALUES(74,5,'restarts','0');
INSERT INTO "trial_user_attributes" VALUES(75,5,'resumed_from_step','0');
INSERT INTO "trial_user_attributes" VALUES(76,5,'optimizer_steps','12');
INSERT INTO "trial_user_attributes" VALUES(77,5,'device','"cpu"');
INSERT INTO "trial_user_attributes" VALUES(78,5,'host','"localhost"');
INSERT INTO "trial_user_attributes" VALUES(79,5,'memory_limit_mb','200.0');
INSERT INTO "trial_user_attributes" VALUES(80,5,'probe_seconds','0.808');
INSERT INTO "trial_user_attributes" VALUES(81,5,'precision','"fp32"');
INSERT INTO "trial_user_attributes" VALUES(82,5,'micro_batch','16');
INSERT INTO "trial_user_attributes" VALUES(83,5,'micro_batch_positions','16');
INSERT INTO "trial_user_attributes" VALUES(84,5,'peak_memory_mb','0.0');
INSERT INTO "trial_user_attributes" VALUES(85,5,'train_seconds','0.2369');
INSERT INTO "trial_user_attributes" VALUES(86,5,'examples_per_second','810.6');
INSERT INTO "trial_user_attributes" VALUES(87,5,'data_wait_fraction','0.056');
INSERT INTO "trial_user_attributes" VALUES(88,5,'val_loss','0.7779461741447449');
INSERT INTO "trial_user_attributes" VALUES(89,5,'best_epoch','3');
INSERT INTO "trial_user_attributes" VALUES(90,5,'outcome','"complete"');
INSERT INTO "trial_user_attributes" VALUES(91,6,'oom_recoveries','0');
INSERT INTO "trial_user_attributes" VALUES(92,6,'restarts','0');
INSERT INTO "trial_user_attributes" VALUES(93,6,'resumed_from_step','0');
INSERT INTO "trial_user_attributes" VALUES(94,6,'optimizer_steps','0');
INSERT INTO "trial_user_attributes" VALUES(95,6,'device','"cpu"');
INSERT INTO "trial_user_attributes" VALUES(96,6,'host','"localhost"');
INSERT INTO "trial_user_attributes" VALUES(97,6,'memory_limit_mb','200.0');
INSERT INTO "trial_user_attributes" VALUES(98,6,'probe_seconds','0.598');
INSERT INTO "trial_user_attributes" VALUES(99,6,'needed_memory_mb','7630');
INSERT INTO "trial_user_attributes" VALUES(100,6,'too_large','"weights"');
INSERT INTO "trial_user_attributes" VALUES(101,6,'outcome','"does_not_fit"');
INSERT INTO "trial_user_attributes" VALUES(102,6,'reason','"needs about 7,629 MB for the weights and their gradients, and the limit is 200 MB"');
INSERT INTO "trial_user_attributes" VALUES(103,7,'oom_recoveries','0');
INSERT INTO "trial_user_attributes" VALUES(104,7,'restarts','0');
INSERT INTO "trial_user_attributes" VALUES(105,7,'resumed_from_step','0');
INSERT INTO "trial_user_attributes" VALUES(106,7,'optimizer_steps','8');
INSERT INTO "trial_user_attributes" VALUES(107,7,'device','"cpu"');
INSERT INTO "trial_user_attributes" VALUES(108,7,'host','"localhost"');
INSERT INTO "trial_user_attributes" VALUES(109,7,'memory_limit_mb','200.0');
INSERT INTO "trial_user_attributes" VALUES(110,7,'probe_seconds','0.756');
INSERT INTO "trial_user_attributes" VALUES(111,7,'precision','"fp32"');
INSERT INTO "trial_user_attributes" VALUES(112,7,'micro_batch','16');
INSERT INTO "trial_user_attributes" VALUES(113,7,'micro_batch_positions','16');
INSERT INTO "trial_user_attributes" VALUES(114,7,'peak_memory_mb','2.0');
INSERT INTO "trial_user_attributes" VALUES(115,7,'train_seconds','0.1784');
INSERT INTO "trial_user_attributes" VALUES(116,7,'examples_per_second','717.5');
INSERT INTO "trial_user_attributes" VALUES(117,7,'data_wait_fraction','0.028');
INSERT INTO "trial_user_attributes" VALUES(118,7,'val_loss','0.604395180940628');
INSERT INTO "trial_user_attributes" VALUES(119,7,'best_epoch','1');
INSERT INTO "trial_user_attributes" VALUES(120,7,'outcome','"paused"');
INSERT INTO "trial_user_attributes" VALUES(121,8,'oom_recoveries','0');
INSERT INTO "trial_user_attributes" VALUES(122,8,'restarts','0');
INSERT INTO "trial_user_attributes" VALUES(123,8,'resumed_from_step','0');
INSERT INTO "trial_user_attributes" VALUES(124,8,'optimizer_steps','0');
INSERT INTO "trial_user_attributes" VALUES(125,8,'device','"cpu"');
INSERT INTO "trial_user_attributes" VALUES(126,8,'host','"localhost"');
INSERT INTO "trial_user_attributes" VALUES(127,8,'memory_limit_mb','200.0');
INSERT INTO "trial_user_attributes" VALUES(128,8,'micro_batch','1');
INSERT INTO "trial_user_attributes" VALUES(129,8,'last_process_began_at','0');
INSERT INTO "trial_user_attributes" VALUES(130,8,'peak_memory_mb','0.0');
INSERT INTO "trial_user_attributes" VALUES(131,8,'outcome','"complete"');
INSERT INTO "trial_user_attributes" VALUES(132,9,'oom_recoveries','0');
INSERT INTO "trial_user_attributes" VALUES(133,9,'restarts','0');
INSERT INTO "trial_user_attributes" VALUES(134,9,'resumed_from_step','0');
INSERT INTO "trial_user_attributes" VALUES(135,9,'optimizer_steps','0');
INSERT INTO "trial_user_attributes" VALUES(136,9,'device','"cpu"');
INSERT INTO "trial_user_attributes" VALUES(137,9,'host','"localhost"');
INSERT INTO "trial_user_attributes" VALUES(138,9,'memory_limit_mb','200.0');
INSERT INTO "trial_user_attributes" VALUES(139,9,'micro_batch','1');
INSERT INTO "trial_user_attributes" VALUES(140,9,'last_process_began_at','0');
INSERT INTO "trial_user_attributes" VALUES(141,9,'peak_memory_mb','0.0');
INSERT INTO "trial_user_attributes" VALUES(142,9,'outcome','"complete"');
INSERT INTO "trial_user_attributes" VALUES(143,10,'oom_recoveries','0');
INSERT INTO "trial_user_attributes" VALUES(144,10,'restarts','0');
INSERT INTO "trial_user_attributes" VALUES(145,10,'resumed_from_step','0');
INSERT INTO "trial_user_attributes" VALUES(146,10,'optimizer_steps','0');
INSERT INTO "trial_user_attributes" VALUES(147,10,'device','"cpu"');
INSERT INTO "trial_user_attributes" VALUES(148,10,'host','"localhost"');
INSERT INTO "trial_user_attributes" VALUES(149,10,'memory_limit_mb','200.0');
INSERT INTO "trial_user_attributes" VALUES(150,10,'micro_batch','1');
INSERT INTO "trial_user_attributes" VALUES(151,10,'last_process_began_at','0');
INSERT INTO "trial_user_attributes" VALUES(152,10,'peak_memory_mb','0.0');
INSERT INTO "trial_user_attributes" VALUES(153,10,'outcome','"complete"');
INSERT INTO "trial_user_attributes" VALUES(154,11,'oom_recoveries','0');
INSERT INTO "trial_user_attributes" VALUES(155,11,'restarts','0');
INSERT INTO "trial_user_attributes" VALUES(156,11,'resumed_from_step','0');
INSERT INTO "trial_user_attributes" VALUES(157,11,'optimizer_steps','0');
INSERT INTO "trial_user_attributes" VALUES(158,11,'device','"cpu"');
INSERT INTO "trial_user_attributes" VALUES(159,11,'host','"localhost"');
INSERT INTO "trial_user_attributes" VALUES(160,11,'memory_limit_mb','200.0');
INSERT INTO "trial_user_attributes" VALUES(161,11,'micro_batch','1');
INSERT INTO "trial_user_attributes" VALUES(162,11,'last_process_began_at','0');
INSERT INTO "trial_user_attributes" VALUES(163,11,'peak_memory_mb','0.0');
INSERT INTO "trial_user_attributes" VALUES(164,11,'outcome','"complete"');
INSERT INTO "trial_user_attributes" VALUES(165,12,'oom_recoveries','0');
INSERT INTO "trial_user_attributes" VALUES(166,12,'restarts','0');
INSERT INTO "trial_user_attributes" VALUES(167,12,'resumed_from_step','0');
INSERT INTO "trial_user_attributes" VALUES(168,12,'optimizer_steps','0');
INSERT INTO "trial_user_attributes" VALUES(169,12,'device','"cpu"');
INSERT INTO "trial_user_attributes" VALUES(170,12,'host','"localhost"');
INSERT INTO "trial_user_attributes" VALUES(171,12,'memory_limit_mb','200.0');
INSERT INTO "trial_user_attributes" VALUES(172,12,'micro_batch','1');
INSERT INTO "trial_user_attributes" VALUES(173,12,'last_process_began_at','0');
INSERT INTO "trial_user_attributes" VALUES(174,12,'peak_memory_mb','0.0');
INSERT INTO "trial_user_attributes" VALUES(175,12,'outcome','"complete"');
INSERT INTO "trial_user_attributes" VALUES(176,13,'oom_recoveries','0');
INSERT INTO "trial_user_attributes" VALUES(177,13,'restarts','0');
INSERT INTO "trial_user_attributes" VALUES(178,13,'resumed_from_step','0');
INSERT INTO "trial_user_attributes" VALUES(179,13,'optimizer_steps','0');
INSERT INTO "trial_user_attributes" VALUES(180,13,'device','"cpu"');
INSERT INTO "trial_user_attributes" VALUES(181,13,'host','"localhost"');
INSERT INTO "trial_user_attributes" VALUES(182,13,'memory_limit_mb','200.0');
INSERT INTO "trial_user_attributes" VALUES(183,13,'peak_memory_mb','0.0');
INSERT INTO "trial_user_attributes" VALUES(184,13,'needed_memory_mb','4000');
INSERT INTO "trial_user_attributes" VALUES(185,13,'outcome','"does_not_fit"');
INSERT INTO "trial_user_attributes" VALUES(186,13,'reason','"needs about 4,000 MB, and the limit is 200 MB; to have its batch split, add `micro_batch, accumulation_steps = trial.split_batch(batch_size)`, and accumulate the gradients"');
INSERT INTO "trial_user_attributes" VALUES(187,14,'oom_recoveries','0');
INSERT INTO "trial_user_attributes" VALUES(188,14,'restarts','0');
INSERT INTO "trial_user_attributes" VALUES(189,14,'resumed_from_step','0');
INSERT INTO "trial_user_attributes" VALUES(190,14,'optimizer_steps','0');
INSERT INTO "trial_user_attributes" VALUES(191,14,'device','"cpu"');
INSERT INTO "trial_user_attributes" VALUES(192,14,'host','"localhost"');
INSERT INTO "trial_user_attributes" VALUES(193,14,'memory_limit_mb','200.0');
INSERT INTO "trial_user_attributes" VALUES(194,14,'micro_batch','1');
INSERT INTO "trial_user_attributes" VALUES(195,14,'last_process_began_at','0');
INSERT INTO "trial_user_attributes" VALUES(196,14,'peak_memory_mb','0.8');
INSERT INTO "trial_user_attributes" VALUES(197,15,'oom_recoveries','0');
INSERT INTO "trial_user_attributes" VALUES(198,15,'restarts','0');
INSERT INTO "trial_user_attributes" VALUES(199,15,'resumed_from_step','0');
INSERT INTO "trial_user_attributes" VALUES(200,15,'optimizer_steps','42');
INSERT INTO "trial_user_attributes" VALUES(201,15,'device','"cpu"');
INSERT INTO "trial_user_attributes" VALUES(202,15,'host','"localhost"');
INSERT INTO "trial_user_attributes" VALUES(203,15,'memory_limit_mb','200.0');
INSERT INTO "trial_user_attributes" VALUES(204,15,'probe_seconds','1.354');
INSERT INTO "trial_user_attributes" VALUES(205,15,'precision','"fp32"');
INSERT INTO "trial_user_attributes" VALUES(206,15,'micro_batch','16');
INSERT INTO "trial_user_attributes" VALUES(207,15,'micro_batch_positions','559');
INSERT INTO "trial_user_attributes" VALUES(208,15,'peak_memory_mb','10.0');
INSERT INTO "trial_user_attributes" VALUES(209,15,'train_seconds','3.9374');
INSERT INTO "trial_user_attributes" VALUES(210,15,'examples_per_second','170.7');
INSERT INTO "trial_user_attributes" VALUES(211,15,'data_wait_fraction','0.014');
INSERT INTO "trial_user_attributes" VALUES(212,15,'val_loss','1.2022192478179932');
INSERT INTO "trial_user_attributes" VALUES(213,15,'best_epoch','6');
INSERT INTO "trial_user_attributes" VALUES(214,15,'outcome','"complete"');
INSERT INTO "trial_user_attributes" VALUES(215,16,'oom_recoveries','0');
INSERT INTO "trial_user_attributes" VALUES(216,16,'restarts','0');
INSERT INTO "trial_user_attributes" VALUES(217,16,'resumed_from_step','0');
INSERT INTO "trial_user_attributes" VALUES(218,16,'optimizer_steps','42');
INSERT INTO "trial_user_attributes" VALUES(219,16,'device','"cpu"');
INSERT INTO "trial_user_attributes" VALUES(220,16,'host','"localhost"');
INSERT INTO "trial_user_attributes" VALUES(221,16,'memory_limit_mb','200.0');
INSERT INTO "trial_user_attributes" VALUES(222,16,'probe_seconds','1.237');
INSERT INTO "trial_user_attributes" VALUES(223,16,'precision','"fp32"');
INSERT INTO "trial_user_attributes" VALUES(224,16,'micro_batch','16');
INSERT INTO "trial_user_attributes" VALUES(225,16,'micro_batch_positions','563');
INSERT INTO "trial_user_attributes" VALUES(226,16,'peak_memory_mb','10.0');
INSERT INTO "trial_user_attributes" VALUES(227,16,'train_seconds','5.7954');
INSERT INTO "trial_user_attributes" VALUES(228,16,'examples_per_second','116.0');
INSERT INTO "trial_user_attributes" VALUES(229,16,'data_wait_fraction','0.018');
INSERT INTO "trial_user_attributes" VALUES(230,16,'val_loss','1.2437347173690796');
INSERT INTO "trial_user_attributes" VALUES(231,16,'best_epoch','6');
INSERT INTO "trial_user_attributes" VALUES(232,16,'outcome','"complete"');
INSERT INTO "trial_user_attributes" VALUES(233,17,'oom_recoveries','0');
INSERT INTO "trial_user_attributes" VALUES(234,17,'restarts','0');
INSERT INTO "trial_user_attributes" VALUES(235,17,'resumed_from_step','0');
INSERT INTO "trial_user_attributes" VALUES(236,17,'optimizer_steps','36');
INSERT INTO "trial_user_attributes" VALUES(237,17,'device','"cpu"');
INSERT INTO "trial_user_attributes" VALUES(238,17,'host','"localhost"');
INSERT INTO "trial_user_attributes" VALUES(239,17,'memory_limit_mb','21292.5');
INSERT INTO "trial_user_attributes" VALUES(240,17,'probe_seconds','0.624');
INSERT INTO "trial_user_attributes" VALUES(241,17,'precision','"fp32"');
INSERT INTO "trial_user_attributes" VALUES(242,17,'micro_batch','16');
INSERT INTO "trial_user_attributes" VALUES(243,17,'micro_batch_positions','16');
INSERT INTO "trial_user_attributes" VALUES(244,17,'peak_memory_mb','2.0');
INSERT INTO "trial_user_attributes" VALUES(245,17,'train_seconds','0.6298');
INSERT INTO "trial_user_attributes" VALUES(246,17,'examples_per_second','914.6');
INSERT INTO "trial_user_attributes" VALUES(247,17,'data_wait_fraction','0.07');
INSERT INTO "trial_user_attributes" VALUES(248,17,'val_loss','0.549396812915802');
INSERT INTO "trial_user_attributes" VALUES(249,17,'best_epoch','9');
INSERT INTO "trial_user_attributes" VALUES(250,17,'outcome','"complete"');
INSERT INTO "trial_user_attributes" VALUES(251,18,'oom_recoveries','0');
INSERT INTO "trial_user_attributes" VALUES(252,18,'restarts','0');
INSERT INTO "trial_user_attributes" VALUES(253,18,'resumed_from_step','12');
INSERT INTO "trial_user_attributes" VALUES(254,18,'optimizer_steps','36');
INSERT INTO "trial_user_attributes" VALUES(255,18,'device','"cpu"');
INSERT INTO "trial_user_attributes" VALUES(256,18,'host','"localhost"');
INSERT INTO "trial_user_attributes" VALUES(257,18,'memory_limit_mb','21292.5');
INSERT INTO "trial_user_attributes" VALUES(258,18,'probe_seconds','1.593');
INSERT INTO "trial_user_attributes" VALUES(259,18,'precision','"fp32"');
INSERT INTO "trial_user_attributes" VALUES(260,18,'micro_batch','16');
INSERT INTO "trial_user_attributes" VALUES(261,18,'micro_batch_positions','16');
INSERT INTO "trial_user_attributes" VALUES(262,18,'peak_memory_mb','2.0');
INSERT INTO "trial_user_attributes" VALUES(263,18,'train_seconds','0.7506');
INSERT INTO "trial_user_attributes" VALUES(264,18,'examples_per_second','767.4');
INSERT INTO "trial_user_attributes" VALUES(265,18,'data_wait_fraction','0.099');
INSERT INTO "trial_user_attributes" VALUES(266,18,'val_loss','0.7174686193466187');
INSERT INTO "trial_user_attributes" VALUES(267,18,'best_epoch','9');
INSERT INTO "trial_user_attributes" VALUES(268,18,'outcome','"complete"');
INSERT INTO "trial_user_attributes" VALUES(269,19,'oom_recoveries','0');
INSERT INTO "trial_user_attributes" VALUES(270,19,'restarts','0');
INSERT INTO "trial_user_attributes" VALUES(271,19,'resumed_from_step','12');
INSERT INTO "trial_user_attributes" VALUES(272,19,'optimizer_steps','36');
INSERT INTO "trial_user_attributes" VALUES(273,19,'device','"cpu"');
INSERT INTO "trial_user_attributes" VALUES(274,19,'host','"localhost"');
INSERT INTO "trial_user_attributes" VALUES(275,19,'memory_limit_mb','21292.5');
INSERT INTO "trial_user_attributes" VALUES(276,19,'probe_seconds','1.462');
INSERT INTO "trial_user_attributes" VALUES(277,19,'precision','"fp32"');
INSERT INTO "trial_user_attributes" VALUES(278,19,'micro_batch','16');
INSERT INTO "trial_user_attributes" VALUES(279,19,'micro_batch_positions','16');
INSERT INTO "trial_user_attributes" VALUES(280,19,'peak_memory_mb','2.0');
INSERT INTO "trial_user_attributes" VALUES(281,19,'train_seconds','0.7339');
INSERT INTO "trial_user_attributes" VALUES(282,19,'examples_per_second','784.8');
INSERT INTO "trial_user_attributes" VALUES(283,19,'data_wait_fraction','0.091');
INSERT INTO "trial_user_attributes" VALUES(284,19,'val_loss','0.6733220517635345');
INSERT INTO "trial_user_attributes" VALUES(285,19,'best_epoch','9');
INSERT INTO "trial_user_attributes" VALUES(286,19,'outcome','"complete"');
INSERT INTO "trial_user_attributes" VALUES(287,20,'oom_recoveries','0');
INSERT INTO "trial_user_attributes" VALUES(288,20,'restarts','0');
INSERT INTO "trial_user_attributes" VALUES(289,20,'resumed_from_step','12');
INSERT INTO "trial_user_attributes" VALUES(290,20,'optimizer_steps','36');
INSERT INTO "trial_user_attributes" VALUES(291,20,'device','"cpu"');
INSERT INTO "trial_user_attributes" VALUES(292,20,'host','"localhost"');
INSERT INTO "trial_user_attributes" VALUES(293,20,'memory_limit_mb','21292.5');
INSERT INTO "trial_user_attributes" VALUES(294,20,'probe_seconds','1.245');
INSERT INTO "trial_user_attributes" VALUES(295,20,'precision','"fp32"');
INSERT INTO "trial_user_attributes" VALUES(296,20,'micro_batch','16');
INSERT INTO "trial_user_attributes" VALUES(297,20,'micro_batch_positions','16');
INSERT INTO "trial_user_attributes" VALUES(298,20,'peak_memory_mb','2.0');
INSERT INTO "trial_user_attributes" VALUES(299,20,'train_seconds','0.6423');
INSERT INTO "trial_user_attributes" VALUES(300,20,'examples_per_second','896.8');
INSERT INTO "trial_user_attributes" VALUES(301,20,'data_wait_fraction','0.105');
INSERT INTO "trial_user_attributes" VALUES(302,20,'val_loss','0.6048368811607361');
INSERT INTO "trial_user_attributes" VALUES(303,20,'best_epoch','9');
INSERT INTO "trial_user_attributes" VALUES(304,20,'outcome','"complete"');
INSERT INTO "trial_user_attributes" VALUES(305,21,'oom_recoveries','0');
INSERT INTO "trial_user_attributes" VALUES(306,21,'restarts','0');
INSERT INTO "trial_user_attributes" VALUES(307,21,'resumed_from_step','4');
INSERT INTO "trial_user_attributes" VALUES(308,21,'optimizer_steps','36');
INSERT INTO "trial_user_attributes" VALUES(309,21,'device','"cpu"');
INSERT INTO "trial_user_attributes" VALUES(310,21,'host','"localhost"');
INSERT INTO "trial_user_attributes" VALUES(311,21,'memory_limit_mb','21292.5');
INSERT INTO "trial_user_attributes" VALUES(312,21,'probe_seconds','1.134');
INSERT INTO "trial_user_attributes" VALUES(313,21,'precision','"fp32"');
INSERT INTO "trial_user_attributes" VALUES(314,21,'micro_batch','16');
INSERT INTO "trial_user_attributes" VALUES(315,21,'micro_batch_positions','16');
INSERT INTO "trial_user_attributes" VALUES(316,21,'peak_memory_mb','2.0');
INSERT INTO "trial_user_attributes" VALUES(317,21,'train_seconds','0.7546');
INSERT INTO "trial_user_attributes" VALUES(318,21,'examples_per_second','763.3');
INSERT INTO "trial_user_attributes" VALUES(319,21,'data_wait_fraction','0.05');
INSERT INTO "trial_user_attributes" VALUES(320,21,'val_loss','0.7404234111309052');
INSERT INTO "trial_user_attributes" VALUES(321,21,'best_epoch','9');
INSERT INTO "trial_user_attributes" VALUES(322,21,'outcome','"complete"');
INSERT INTO "trial_user_attributes" VALUES(323,22,'oom_recoveries','0');
INSERT INTO "trial_user_attributes" VALUES(324,22,'restarts','0');
INSERT INTO "trial_user_attributes" VALUES(325,22,'resumed_from_step','0');
INSERT INTO "trial_user_attributes" VALUES(326,22,'optimizer_steps','4');
INSERT INTO "trial_user_attributes" VALUES(327,22,'device','"cpu"');
INSERT INTO "trial_user_attributes" VALUES(328,22,'host','"localhost"');
INSERT INTO "trial_user_attributes" VALUES(329,22,'memory_limit_mb','21292.5');
INSERT INTO "trial_user_attributes" VALUES(330,22,'probe_seconds','0.7');
INSERT INTO "trial_user_attributes" VALUES(331,22,'precision','"fp32"');
INSERT INTO "trial_user_attributes" VALUES(332,22,'micro_batch','16');
INSERT INTO "trial_user_attributes" VALUES(333,22,'micro_batch_positions','16');
INSERT INTO "trial_user_attributes" VALUES(334,22,'peak_memory_mb','0.0');
INSERT INTO "trial_user_attributes" VALUES(335,22,'train_seconds','0.0904');
INSERT INTO "trial_user_attributes" VALUES(336,22,'examples_per_second','707.6');
INSERT INTO "trial_user_attributes" VALUES(337,22,'data_wait_fraction','0.069');
INSERT INTO "trial_user_attributes" VALUES(338,22,'val_loss','0.8741698563098907');
INSERT INTO "trial_user_attributes" VALUES(339,22,'best_epoch','1');
INSERT INTO "trial_user_attributes" VALUES(340,22,'outcome','"pruned"');
INSERT INTO "trial_user_attributes" VALUES(341,23,'oom_recoveries','0');
INSERT INTO "trial_user_attributes" VALUES(342,23,'restarts','0');
INSERT INTO "trial_user_attributes" VALUES(343,23,'resumed_from_step','12');
INSERT INTO "trial_user_attributes" VALUES(344,23,'optimizer_steps','36');
INSERT INTO "trial_user_attributes" VALUES(345,23,'device','"cpu"');
INSERT INTO "trial_user_attributes" VALUES(346,23,'host','"localhost"');
INSERT INTO "trial_user_attributes" VALUES(347,23,'memory_limit_mb','21292.5');
INSERT INTO "trial_user_attributes" VALUES(348,23,'probe_seconds','1.035');
INSERT INTO "trial_user_attributes" VALUES(349,23,'precision','"fp32"');
INSERT INTO "trial_user_attributes" VALUES(350,23,'micro_batch','16');
INSERT INTO "trial_user_attributes" VALUES(351,23,'micro_batch_positions','16');
INSERT INTO "trial_user_attributes" VALUES(352,23,'peak_memory_mb','2.0');
INSERT INTO "trial_user_attributes" VALUES(353,23,'train_seconds','0.7336');
INSERT INTO "trial_user_attributes" VALUES(354,23,'examples_per_second','785.2');
INSERT INTO "trial_user_attributes" VALUES(355,23,'data_wait_fraction','0.065');
INSERT INTO "trial_user_attributes" VALUES(356,23,'val_loss','0.7469243705272675');
INSERT INTO "trial_user_attributes" VALUES(357,23,'best_epoch','9');
INSERT INTO "trial_user_attributes" VALUES(358,23,'outcome','"complete"');
INSERT INTO "trial_user_attributes" VALUES(359,24,'oom_recoveries','0');
INSERT INTO "trial_user_attributes" VALUES(360,24,'restarts','0');
INSERT INTO "trial_user_attributes" VALUES(361,24,'resumed_from_step','0');
INSERT INTO "trial_user_attributes" VALUES(362,24,'optimizer_steps','0');
INSERT INTO "trial_user_attributes" VALUES(363,24,'device','"cpu"');
INSERT INTO "trial_user_attributes" VALUES(364,24,'host','"localhost"');
INSERT INTO "trial_user_attributes" VALUES(365,24,'memory_limit_mb','21292.5');
INSERT INTO "trial_user_attributes" VALUES(366,24,'peak_memory_mb','0.0');
INSERT INTO "trial_user_attributes" VALUES(367,24,'outcome','"complete"');
CREATE TABLE trial_values (
	trial_value_id INTEGER NOT NULL, 
	trial_id INTEGER NOT NULL, 
	objective INTEGER NOT NULL, 
	value FLOAT, 
	value_type VARCHAR(7) NOT NULL, 
	PRIMARY KEY (trial_value_id), 
	UNIQUE (trial_id, objective), 
	FOREIGN KEY(trial_id) REFERENCES trials (trial_id)
);
INSERT INTO "trial_values" VALUES(1,1,0,0.96875,'FINITE');
INSERT INTO "trial_values" VALUES(2,2,0,0.8125,'FINITE');
INSERT INTO "trial_values" VALUES(3,3,0,0.84375,'FINITE');
INSERT INTO "trial_values" VALUES(4,4,0,0.6875,'FINITE');
INSERT INTO "trial_values" VALUES(5,5,0,0.375,'FINITE');
INSERT INTO "trial_values" VALUES(6,8,0,1.60000000000000031086e-01,'FINITE');
INSERT INTO "trial_values" VALUES(7,9,0,0.09,'FINITE');
INSERT INTO "trial_values" VALUES(8,10,0,0.25,'FINITE');
INSERT INTO "trial_values" VALUES(9,11,0,0.36,'FINITE');
INSERT INTO "trial_values" VALUES(10,12,0,4.0,'FINITE');
INSERT INTO "trial_values" VALUES(11,15,0,0.78125,'FINITE');
INSERT INTO "trial_values" VALUES(12,16,0,0.71875,'FINITE');
INSERT INTO "trial_values" VALUES(13,17,0,0.8125,'FINITE');
INSERT INTO "trial_values" VALUES(14,21,0,0.4375,'FINITE');
INSERT INTO "trial_values" VALUES(15,20,0,0.75,'FINITE');
INSERT INTO "trial_values" VALUES(16,19,0,0.59375,'FINITE');
INSERT INTO "trial_values" VALUES(17,18,0,0.53125,'FINITE');
INSERT INTO "trial_values" VALUES(18,23,0,0.53125,'FINITE');
INSERT INTO "trial_values" VALUES(19,22,0,0.34375,'FINITE');
INSERT INTO "trial_values" VALUES(20,24,0,3.96558789220116225671e-01,'FINITE');
CREATE TABLE trials (
	trial_id INTEGER NOT NULL, 
	number INTEGER, 
	study_id INTEGER, 
	state VARCHAR(8) NOT NULL, 
	datetime_start DATETIME, 
	datetime_complete DATETIME, 
	PRIMARY KEY (trial_id), 
	FOREIGN KEY(study_id) REFERENCES studies (study_id)
);
INSERT INTO "trials" VALUES(1,0,1,'COMPLETE','2026-12-30 01:03:40.631373','2026-12-30 01:03:42.821417');
INSERT INTO "trials" VALUES(2,1,1,'COMPLETE','2026-12-30 01:03:42.970128','2026-12-30 01:03:45.165694');
INSERT INTO "trials" VALUES(3,2,1,'COMPLETE','2026-12-30 01:03:45.252118','2026-12-30 01:03:47.487687');
INSERT INTO "trials" VALUES(4,3,1,'COMPLETE','2026-12-30 01:03:47.577686','2026-12-30 01:03:49.649499');
INSERT INTO "trials" VALUES(5,4,1,'COMPLETE','2026-12-30 01:03:49.739667','2026-12-30 01:03:51.751669');
INSERT INTO "trials" VALUES(6,5,1,'PRUNED','2026-12-30 01:03:51.874167','2026-12-30 01:03:54.582751');
INSERT INTO "trials" VALUES(7,6,1,'RUNNING','2026-12-30 01:04:14.484127',NULL);
INSERT INTO "trials" VALUES(8,0,2,'COMPLETE','2026-12-30 01:04:42.939296','2026-12-30 01:04:44.523685');
INSERT INTO "trials" VALUES(9,1,2,'COMPLETE','2026-12-30 01:04:44.654140','2026-12-30 01:04:45.726561');
INSERT INTO "trials" VALUES(10,2,2,'COMPLETE','2026-12-30 01:04:45.777576','2026-12-30 01:04:46.597531');
INSERT INTO "trials" VALUES(11,3,2,'COMPLETE','2026-12-30 01:04:46.639721','2026-12-30 01:04:47.418574');
INSERT INTO "trials" VALUES(12,4,2,'COMPLETE','2026-12-30 01:04:47.534445','2026-12-30 01:04:48.268265');
INSERT INTO "trials" VALUES(13,5,2,'PRUNED','2026-12-30 01:04:48.310435','2026-12-30 01:04:49.189109');
INSERT INTO "trials" VALUES(14,6,2,'RUNNING','2026-12-30 01:05:06.735393',NULL);
INSERT INTO "trials" VALUES(15,0,3,'COMPLETE','2026-12-30 01:05:35.359794','2026-12-30 01:05:42.954255');
INSERT INTO "trials" VALUES(16,1,3,'COMPLETE','2026-12-30 01:05:43.123453','2026-12-30 01:05:53.573992');
INSERT INTO "trials" VALUES(17,0,4,'COMPLETE','2026-12-30 01:07:21.634520','2026-12-30 01:07:26.783955');
INSERT INTO "trials" VALUES(18,1,4,'COMPLETE','2026-12-30 01:07:51.710440','2026-12-30 01:07:58.181772');
INSERT INTO "trials" VALUES(19,2,4,'COMPLETE','2026-12-30 01:07:47.972589','2026-12-30 01:07:55.025299');
INSERT INTO "trials" VALUES(20,3,4,'COMPLETE','2026-12-30 01:07:45.996306','2026-12-30 01:07:51.924379');
INSERT INTO "trials" VALUES(21,4,4,'COMPLETE','2026-12-30 01:07:43.521983','2026-12-30 01:07:48.730055');
INSERT INTO "trials" VALUES(22,5,4,'PRUNED','2026-12-30 01:07:36.147502','2026-12-30 01:07:37.684535');
INSERT INTO "trials" VALUES(23,6,4,'COMPLETE','2026-12-30 01:07:54.746422','2026-12-30 01:08:01.140279');
INSERT INTO "trials" VALUES(24,0,5,'COMPLETE','2026-12-30 01:08:18.919527','2026-12-30 01:08:20.310081');
CREATE TABLE version_info (
	version_info_id INTEGER NOT NULL, 
	schema_version INTEGER, 
	library_version VARCHAR(256), 
	PRIMARY KEY (version_info_id), 
	CHECK (version_info_id=1)
);
INSERT INTO "version_info" VALUES(1,12,'5.1.0');
CREATE UNIQUE INDEX ix_studies_study_name ON studies (study_name);
CREATE INDEX ix_trials_study_id ON trials (study_id);
CREATE INDEX ix_hpsearch_workers_study ON hpsearch_workers (study);
COMMIT;
