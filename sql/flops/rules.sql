-- Which formula counts which op types. `factor` is the operations per element, and `operand` the input that they apply
-- to. Where TensorFlow has a figure, this is it. A function such as exp counts 1.
CREATE VIEW _flops_rules WITH (DEFER_BINDING) AS
SELECT * FROM (VALUES
    ('(Batch|Sparse)?MatMul(V\d)?', 'matmul', 2, NULL),
    ('SparseTensorDenseMatMul', 'sparse matmul', 2, NULL),
    ('(Xla)?Einsum', 'einsum', 2, NULL),
    ('(PadWith(Fused)?)?Conv([23]D)?(WithBias)?', 'convolution', 2, 2),
    ('PadConv2D', 'convolution', 2, 3),
    ('ResizeAndPadConv2D', 'convolution', 2, 4),
    ('Conv[23]DBackpropInput(V2)?', 'convolution input gradient', 2, NULL),
    ('Conv[23]DBackpropFilter(V2|WithBias)?', 'convolution filter gradient', 2, NULL),
    ('DepthwiseConv2dNative|Dilation2D', 'depthwise', 2, NULL),
    ('(DepthwiseConv2dNative|Dilation2D)BackpropInput', 'depthwise input gradient', 2, NULL),
    ('(DepthwiseConv2dNative|Dilation2D)BackpropFilter', 'depthwise filter gradient', 2, NULL),

    ('(Avg|Max)Pool(3D|WithArgmax)?', 'pool', 1, NULL),
    ('AvgPool(3D)?Grad', 'average pool gradient', 2, 2),
    ('MaxPool(3D)?Grad(WithArgmax)?', 'max pool gradient', 1, 2),
    ('BatchNorm(V\d|Ex)?', 'batch norm', 2, 1),
    ('BatchNormGrad(V\d|Ex)?', 'batch norm', 5, 1),
    ('LRN', 'local response norm', 1, 1),
    ('LRNGrad', 'local response norm', 2, 1),
    ('(Layer|Instance)Norm', 'operand', 8, 1),
    ('(Log)?Softmax', 'element-wise', 5, NULL),
    ('SoftmaxCrossEntropyWithLogits', 'operand', 8, 1),
    ('SparseSoftmaxCrossEntropyWithLogits', 'operand', 6, 1),

    ('Sum|Prod|Max|Min|ArgMax|ArgMin|BiasAddGrad', 'reduction', 1, 1),
    ('Mean|Cumsum|Cumprod|(Unsorted)?Segment(Sum|Prod|Max|Min|Mean)', 'operand', 1, 1),
    ('EuclideanNorm', 'operand', 2, 1),
    ('L2Loss', 'l2 loss', 3, 1),
    ('AddN|AccumulateNV2', 'sum of inputs', 1, NULL),

    ('Add(V2)?|Sub|Mul(NoNan)?|(Real|Floor|Truncate)?Div(NoNan)?|(Floor|Truncate)?Mod|Pow|Maximum|Minimum|Atan2|Xdivy'
        || '|(Greater|Less|Not)?Equal|Greater|Less', 'broadcast', 1, NULL),
    ('SquaredDifference|Xlogy|Xlog1py|ApproximateEqual', 'broadcast', 2, NULL),
    ('BiasAdd(V1)?|Neg|Abs|Sign|Square|Sqrt|Reciprocal|Inv|Exp|Expm1|Log|Log1p|A?(Sin|Cos|Tan|sin|cos|tan)h?|Erf(c|inv)?'
        || '|Lgamma|Digamma|Floor|Ceil|Round|Rint|Relu|Sigmoid|Elu|Softplus|Relu6?Grad', 'element-wise', 1, NULL),
    ('Rsqrt|Relu6|LeakyRelu(Grad)?|ClipByValue|Selu|Swish|(Sqrt|Elu|Selu|Softplus)Grad', 'element-wise', 2, NULL),
    ('Softsign|(Tanh|Sigmoid|Reciprocal|Inv)Grad|Mish', 'element-wise', 3, NULL),
    ('(Rsqrt|Softsign)Grad', 'element-wise', 4, NULL),
    ('Gelu(Exact|Approximate)?', 'element-wise', 5, NULL),

    ('Assign(Add|Sub)(VariableOp)?', 'operand', 1, 2),
    ('(Resource|Tensor)?Scatter(Nd)?(Add|Sub|Mul|Div|Max|Min)', 'operand', 1, 3),
    ('(Resource)?ApplyGradientDescent', 'operand', 2, 3),
    ('(Resource)?Apply(Keras)?Momentum', 'operand', 4, 4),
    ('(Resource)?ApplyAdagrad', 'operand', 6, 4),
    ('(Resource)?ApplyAdagradV2', 'operand', 7, 5),
    ('(Resource)?ApplyRMSProp', 'operand', 11, 8),
    ('(Resource)?ApplyAdam', 'operand', 12, 10),

    ('(Stateful|TPU)?PartitionedCall|(Stateless)?(If|Case|While)|For|RemoteCall|BatchFunction', 'call', NULL, NULL),
    ('_?Xla(Run|Launch)(V2)?|TPUExecute.*|TRTEngineOp', 'compiled', NULL, NULL),
    ('(Block)?LSTM.*|GRUBlock.*|CudnnRNN(Backprop)?(V\d)?', 'recurrent', NULL, NULL),

    -- Ops that only hold, move, choose, make or describe data, or steer the run.
    ('NoOp|Const|HostConst|Placeholder.*|_(Device|Array|List)?(Arg|Retval|ToList|ToArray)|_(Host)?(Send|Recv)|_?ToTf'
        || '|(Ref)?(Identity|Switch|Merge|Enter|Exit|NextIteration)|IdentityN|_SwitchN|LoopCond|ControlTrigger|Snapshot'
        || '|StopGradient|PreventGradient|EnsureShape|CheckNumerics|Assert|Print(V2)?|FakeParam|DeepCopy|_XlaCompile'
        || '|(Temporary)?Variable(V2|Shape)?|Var(Handle|IsInitialized)Op|IsVariableInitialized|_?ReadVariables?Op|Assign'
        || '|AssignVariableOp|Destroy.*|DisableCopyOnRead|Shape(N)?|Size|Rank|BroadcastGradientArgs|BroadcastArgs'
        || '|Reshape|Squeeze|ExpandDims|(Conjugate)?Transpose|Concat(V2|Offset)?|Pack|Unpack|SplitV?|Slice|Tile|Roll'
        || '|(Resource)?StridedSlice(Grad|Assign)?|(Mirror)?Pad(V2)?|Reverse(V2|Sequence)?|BroadcastTo|Fill|Empty|Range'
        || '|(Zeros|Ones)Like|OneHot|Cast|Bitcast|Select(V2)?|Where|(Resource)?Gather(V2|Nd)?|ScatterNd|Unique.*'
        || '|(Resource|Tensor)?Scatter(Nd)?Update|Dynamic(Stitch|Partition)|SparseToDense|InvertPermutation|ListDiff'
        || '|(Space|Batch|Depth)To(Space|Batch|Depth)(ND)?|DataFormat.*|Matrix(BandPart|(Set)?Diag.*)|Diag(Part)?'
        || '|Is(Nan|Inf|Finite)|Logical.*|All|Any|Real|Imag|Complex|Quantized.*|(Stateless)?(Random.*|TruncatedNormal.*)'
        || '|(Empty)?Tensor(Array|List).*|Stack.*|.*Optional.*|.*Iterator.*|.*Dataset.*|.*Queue.*|.*Table.*|.*Summary.*'
        || '|Save.*|Restore.*|MergeV2Checkpoints|ShardedFilename|String.*|StaticRegex.*|Parse.*|Decode.*', 'none', 0, NULL)
) AS rules(pattern, formula, factor, operand);

-- An op type without the marks of a fused or vendor-specific kernel.
CREATE MACRO _flops_plain_op(op) AS
regexp_replace(op, '^(_(Mkl|OneDnn|Zen|ITEX)(Native)?|_?Fused)+', '');

-- What a fused matmul or convolution adds per element of its output, for each op that it took in.
CREATE MACRO _flops_of_fused(op) AS
CASE
    WHEN op LIKE 'Gelu%' THEN 5
    WHEN op IN ('FusedBatchNorm', 'Relu6', 'LeakyRelu', '_MklSwish') THEN 2
    ELSE 1
END;
